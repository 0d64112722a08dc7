//! Finds a column that no longer agrees with the others, as when a join puts its values on the
//! wrong rows. Its own distribution may be just as it was.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use rayon::prelude::*;

use super::keys::Key;
use super::links::{Link, WEAKEST, information};
use super::side::spread;
use super::study::{Study, cross};
use crate::drift::evidence::{BEYOND_RECORD, Contrast, Gate};
use crate::drift::{Comparison, Reason};

/// A link is broken when it keeps less than this share of its strength.
const MOST_KEPT: f64 = 0.7;
/// Only a link this strong, in nats, can be found broken. Weaker ones help to say which side is.
const STRONG: f64 = 0.15;
/// A link that fell below this share of its strength in any window cannot be found broken.
const DEPENDABLE: f64 = 0.4;
/// Up to this many columns, every pair is tried.
const ALL_PAIRS: usize = 48;
/// In a wider table, a column is tried with this many of those after it, and with the keys.
const NEIGHBOURS: usize = 12;
/// The rows on which pairs are first tried.
const ROWS_SCREENED: usize = 2048;
/// The strongest links of each column that are followed.
const MOST_LINKS: usize = 6;
const MOST_PARTNERS: usize = 3;
const MOST_BLAMED: usize = 32;
/// One side of a link is blamed alone when the data are this much likelier that way, as a log.
const CLEAR_BLAME: f64 = 1.0;

pub fn search(study: &Study, keys: &[Key], comparison: &mut Comparison) {
    // A column that drifted by itself has been reported, and its links say no more.
    let is_steady = |&column: &usize| !comparison.columns[study.columns[column].verdict].drifted;
    let columns: Vec<usize> = (0..study.columns.len()).filter(is_steady).collect();
    let tried = pairs(&columns, keys);
    // Among many pairs, some look related in the reference by chance.
    let gate = study.gate.among(tried.len());
    let pairs = closest(study, tried).into_par_iter();
    let links: Vec<Link> = pairs.filter_map(|pair| Link::new(study, pair)).collect();
    let is_broken = |link: &Link| is_broken(link, gate);
    let suspects: BTreeSet<usize> = (links.iter().filter(|link| is_broken(link)))
        .flat_map(|link| link.columns)
        .collect();
    // Counting the windows is most of the cost, and on most days it clears every link that looked
    // broken. The others are then not needed.
    let (mut doubtful, mut others): (Vec<_>, Vec<_>) = links.into_iter().partition(is_broken);
    (doubtful.par_iter_mut()).for_each(|link| link.count_windows(study));
    if !doubtful.iter().any(is_broken) {
        return;
    }
    let is_suspect = |link: &&mut Link| link.columns.iter().any(|end| suspects.contains(end));
    (others.par_iter_mut().filter(is_suspect)).for_each(|link| link.count_windows(study));
    let mut links = doubtful;
    links.append(&mut others);
    links.sort_by_key(|link| link.columns);

    let block_of = blocks(study.columns.len(), &links);
    links.retain(|link| block_of[link.columns[0]] != block_of[link.columns[1]]);
    for _ in 0..MOST_BLAMED {
        let broken: Vec<&Link> = links.iter().filter(|link| is_broken(link)).collect();
        let blamed = blame(&links, &broken, &block_of);
        let ends = broken.iter().flat_map(|link| link.columns);
        let columns: BTreeSet<usize> = ends
            .filter(|&end| blamed.contains(&block_of[end]))
            .collect();
        if columns.is_empty() {
            return;
        }
        for column in columns {
            let reason = reason(study, comparison, column, &broken);
            comparison.columns[study.columns[column].verdict].set_reasons(vec![reason]);
        }
        links.retain(|link| {
            !link
                .columns
                .iter()
                .any(|&end| blamed.contains(&block_of[end]))
        });
    }
}

/// Whether a link's loss is large, no chance, and beyond its swing in the reference's windows.
fn is_broken(link: &Link, gate: Gate) -> bool {
    let noise = link.noise * gate.doubt();
    let contrast = Contrast {
        deviance: (link.was - link.now).powi(2) / noise,
        freedom: 1.0,
        rows: 0.0,
    };
    link.was >= STRONG
        && link.now < MOST_KEPT * link.was
        && link.weakest >= DEPENDABLE * link.was
        && link.was - link.now > BEYOND_RECORD * (link.was - link.weakest)
        && gate.exceeds(&contrast, link.swing / noise)
}

/// For each column, the lowest column that intact links join it to. The columns of a block are on
/// the same rows as each other, so a link that broke within one is a change in the world. The
/// columns that one join brings are misplaced as a block.
fn blocks(columns: usize, links: &[Link]) -> Vec<usize> {
    let mut parent: Vec<usize> = (0..columns).collect();
    let root = |parent: &[usize], mut column: usize| {
        while parent[column] != column {
            column = parent[column];
        }
        column
    };
    for link in links.iter().filter(|link| link.is_intact()) {
        let [first, second] = link.columns.map(|column| root(&parent, column));
        parent[first.max(second)] = first.min(second);
    }
    (0..columns).map(|column| root(&parent, column)).collect()
}

/// The pairs of `columns` that are worth trying.
fn pairs(columns: &[usize], keys: &[Key]) -> BTreeSet<[usize; 2]> {
    let reach = if columns.len() <= ALL_PAIRS {
        ALL_PAIRS
    } else {
        NEIGHBOURS
    };
    let keys = keys.iter().map(|key| key.column);
    let keys: Vec<usize> = keys
        .filter(|key| columns.binary_search(key).is_ok())
        .collect();
    let mut tried = BTreeSet::new();
    for (at, &column) in columns.iter().enumerate() {
        let partners = columns[at + 1..].iter().take(reach).chain(&keys);
        let partners = partners.filter(|&&partner| partner != column);
        tried.extend(partners.map(|&partner| [column.min(partner), column.max(partner)]));
    }
    tried
}

/// Each column's most closely related partners, judged on a few rows of the reference.
fn closest(study: &Study, tried: BTreeSet<[usize; 2]>) -> BTreeSet<[usize; 2]> {
    let rows: Vec<usize> = spread(study.sides[0].len(), ROWS_SCREENED).collect();
    let screened: Vec<Vec<u8>> = (study.columns.iter())
        .map(|column| rows.iter().map(|&row| column.codes[0][row]).collect())
        .collect();
    let side = |column: usize| (&screened[column][..], study.columns[column].book.size());
    let mut best: Vec<Vec<(f64, [usize; 2])>> = vec![Vec::new(); study.columns.len()];
    let shared = |pair: [usize; 2]| (information(&cross(side(pair[0]), side(pair[1]))), pair);
    for (shared, pair) in tried.into_par_iter().map(shared).collect::<Vec<_>>() {
        if shared >= WEAKEST {
            pair.iter()
                .for_each(|&column| best[column].push((shared, pair)));
        }
    }
    let strongest = |mut pairs: Vec<(f64, [usize; 2])>| {
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        pairs.into_iter().take(MOST_LINKS).map(|(_, pair)| pair)
    };
    best.into_iter().flat_map(strongest).collect()
}

/// The block whose misplaced values best explain the broken links. Where nothing tells it from its
/// partner, the smaller, and where they are of one size, both.
fn blame(links: &[Link], broken: &[&Link], block_of: &[usize]) -> Vec<usize> {
    let ends = |link: &Link| link.columns.map(|column| block_of[column]);
    let suspects: BTreeSet<usize> = broken.iter().flat_map(|link| ends(link)).collect();
    let guilty = suspects.into_iter().filter_map(|block| {
        let own = links.iter().filter(|link| ends(link).contains(&block));
        Some((guilt(own)?, block))
    });
    let mut ranked: Vec<(f64, usize)> = guilty.collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let Some(&(most, first)) = ranked.first() else {
        return Vec::new();
    };
    let size = |block: usize| block_of.iter().filter(|&&own| own == block).count();
    let is_partner = |&&(_, block): &&(f64, usize)| {
        block != first
            && broken
                .iter()
                .any(|link| [[first, block], [block, first]].contains(&ends(link)))
    };
    let Some(&(guilt, partner)) = ranked.iter().find(is_partner) else {
        return vec![first];
    };
    match size(first).cmp(&size(partner)) {
        Ordering::Greater => vec![partner],
        Ordering::Equal if most - guilt < CLEAR_BLAME => vec![first, partner],
        Ordering::Equal | Ordering::Less => vec![first],
    }
}

/// The log likelihood ratio of "all of these links lost the same share" to "none changed". `None`
/// when they lost too little: misplaced values weaken every link, and a changing world only some.
fn guilt<'a>(links: impl Iterator<Item = &'a Link>) -> Option<f64> {
    let (lost, weight) = links.fold((0.0, 0.0), |(lost, weight), link| {
        // Even the surest link wanders a little, so that none outvotes all the others.
        let variance = link.noise + link.swing + (0.05 * link.was).powi(2);
        (
            lost + (link.was - link.now) * link.was / variance,
            weight + link.was.powi(2) / variance,
        )
    });
    (lost / weight > 1.0 - MOST_KEPT).then(|| lost.powi(2) / weight / 2.0)
}

fn reason(study: &Study, comparison: &Comparison, column: usize, broken: &[&Link]) -> Reason {
    let mut own: Vec<&&Link> = broken
        .iter()
        .filter(|link| link.columns.contains(&column))
        .collect();
    own.sort_by(|a, b| b.was.total_cmp(&a.was));
    own.truncate(MOST_PARTNERS);
    let sum = |of: fn(&Link) -> f64| own.iter().map(|link| of(link)).sum::<f64>();
    let name = |link: &&&Link| {
        comparison.columns[study.columns[link.partner_of(column)].verdict]
            .name
            .clone()
    };
    Reason::Unrelated {
        partners: own.iter().map(name).collect(),
        lost: (1.0 - sum(|link| link.now) / sum(|link| link.was)).min(1.0),
    }
}
