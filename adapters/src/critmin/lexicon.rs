//! CritMin's word lists. A trailing `*` stands for any ending, and `_` joins the words of a phrase.

use std::sync::LazyLock;

use foldhash::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Mineral,
    Good,
    Bad,
    /// Reverses the words that closely follow it.
    Negation,
    /// Reverses the word just before it: "the strike ended".
    Ending,
    /// Ends a negation's reach.
    Contrast,
    Price,
    Rise,
    Fall,
    /// Holds a listed word without meaning it.
    Neutral,
}

const LISTS: [(Class, &str); 10] = [
    (
        Class::Mineral,
        "aluminium aluminum antimony barite bauxite beryllium bismuth cerium cesium chromite chromium cobalt coltan \
         copper dysprosium fluorspar gallium germanium graphite hafnium indium iridium lanthanum lithium magnesium \
         manganese molybdenum neodymium nickel niobium palladium platinum polysilicon praseodymium rhenium rhodium \
         rubidium ruthenium samarium scandium spodumene tantalum tellurium terbium tin titanium tungsten uranium \
         vanadium yttrium zinc zirconium rare_earth rare_earths critical_mineral critical_minerals",
    ),
    (
        Class::Good,
        "abundant achiev* adequate ample approval approved benefit* breakthrough confiden* dependable discovery \
         diversif* efficien* exceeded expand* expansion favorabl* favourabl* good grew growth healthy improv* \
         optimis* outperform* plentiful profitab* progress recovered recovery reliab* reopen* resilien* restart* \
         resumed robust secure secured stabili* stable steady strength* strong* succe* sufficient surplus \
         uninterrupted upgrade* on_schedule ahead_of_schedule on_track record_output",
    ),
    (
        Class::Bad,
        "accident* advers* ban banned bankrupt* bans blockade* bottleneck* closure* collapse* concern concerns \
         conflict* constrain* contaminat* crisis curtail* damage* deficit* delay* deplet* deteriorat* difficult* \
         dispute* disrupt* downturn embargo* expropriat* fail* flood* halt* impair* inadequate instability \
         insufficient interrupt* lawsuit* litigation loss losses nationali* outage* penalt* poor protest* restrict* \
         sanction* scarc* setback* shortage* shortfall* shutdown* stoppage* strike strikes suspend* suspension* \
         tariff* threat* uncertain* unfavorabl* unfavourabl* unreliable unrest unstable volatil* weak* wors* \
         export_control export_controls force_majeure",
    ),
    (
        Class::Negation,
        "no not never none neither nor cannot without hardly unable unlikely lack lacks lacked lacking avoid* avert* \
         prevent* free_of free_from no_longer",
    ),
    (Class::Ending, "ended eased lifted resolved abated"),
    (
        Class::Contrast,
        "but however although though yet while whereas because despite",
    ),
    (
        Class::Price,
        "price prices priced pricing cost costs premium premiums futures",
    ),
    (
        Class::Rise,
        "rise rises risen rising rose increas* higher climb* jump* surg* soar* spik* rally rallied doubled tripled up",
    ),
    (
        Class::Fall,
        "fall falls fallen falling fell decreas* lower declin* drop* slid slump* plung* tumbl* sank halved down",
    ),
    (
        Class::Neutral,
        "not_only not_limited no_doubt up_to strike_price restricted_stock restricted_cash",
    ),
];

const LONGEST_PHRASE: usize = 3;
const SHORTEST_STEM: usize = 4;

static ENTRIES: LazyLock<Entries> = LazyLock::new(|| {
    let mut entries = Entries::default();
    for (class, entry) in LISTS
        .iter()
        .flat_map(|&(class, list)| list.split(' ').map(move |entry| (class, entry)))
    {
        let words: Vec<_> = entry.split('_').collect();
        match entry.strip_suffix('*') {
            Some(stem) => _ = entries.stems.insert(stem, class),
            None => entries
                .phrases
                .entry(words[0])
                .or_default()
                .push((words, class)),
        }
    }
    entries
});

#[derive(Default)]
struct Entries {
    /// By first word. A single word is a phrase too.
    phrases: HashMap<&'static str, Vec<(Vec<&'static str>, Class)>>,
    stems: HashMap<&'static str, Class>,
}

/// The class of the longest entry that these lower-case words start with, and its number of words.
pub(super) fn classify(words: &[&str]) -> Option<(Class, usize)> {
    let first = *words.first()?;
    let words = &words[..words.len().min(LONGEST_PHRASE)];
    if first.ends_with("n't") || first.ends_with("n’t") {
        return Some((Class::Negation, 1));
    }
    let bare = first
        .strip_suffix("'s")
        .or(first.strip_suffix("’s"))
        .unwrap_or(first);
    let phrases = ENTRIES.phrases.get(bare).into_iter().flatten();
    let fitting = phrases.filter(|(phrase, _)| words[1..].starts_with(&phrase[1..]));
    fitting
        .map(|(phrase, class)| (*class, phrase.len()))
        .max_by_key(|&(_, length)| length)
        .or_else(|| {
            let stems =
                (SHORTEST_STEM..=bare.len().min(16)).filter_map(|length| bare.get(..length));
            stems
                .filter_map(|stem| ENTRIES.stems.get(stem))
                .map(|&class| (class, 1))
                .next_back()
        })
}
