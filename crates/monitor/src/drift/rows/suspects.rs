//! The segments in which a column moved, and whether each move passes the three gates.

use ndarray::{Array1, Array2, ArrayView1, s};

use super::coding::MASKED;
use super::keys::{FEWEST_ROWS, Key};
use super::moves::{self, KINDS, Move, Set, SetKind, Tables};
use super::study::{Study, cross};
use crate::drift::Share;
use crate::drift::evidence::Gate;

/// The smallest move that matters in a segment, as Cohen's h: 50% to 78%, or none to 9%.
const LARGE_ENOUGH: f64 = 0.6;
/// Segments move more over time than between samples: 50% to 82%, or none to 12%.
const LARGE_OVER_TIME: f64 = 0.7;
/// The same for a plain move in a segment too thin in the reference's windows to show its swing.
const LARGE_UNMEASURED: f64 = 1.5;
/// A plain move must pass the largest in the segment's own windows by the first factor, and the
/// largest in any segment's by the second. Both grow when the windows are few.
const BEYOND_RECORDS: [f64; 2] = [1.5, 1.1];
/// The deviations of noise that are taken off a window's move, since the largest of many is kept.
const WINDOW_NOISE: f64 = 2.0;
/// No gate passes a move of fewer deviations than this, even as they are roughly reckoned.
const LEAST_DEVIATIONS: f64 = 3.5;
/// One event, such as a basket or a patrol, can bring this many rows with the same usual value. It
/// is no sign of a fault unless it fills the segment.
const ONE_EVENT: f64 = 25.0;
/// A move is told by another column when that foretells this share of it.
const CARRIED: f64 = 0.3;
/// In a fault, the smaller of the rows lost and gained is at least this share of the larger.
const LEAST_BALANCE: f64 = 0.2;
/// A move is still there when it keeps this share of its size.
const KEPT: f64 = 0.6;
/// The other columns that are tried for that.
const MOST_CARRIERS: usize = 64;

/// A segment in which a column moved by more than chance, and by enough to matter.
#[derive(Clone)]
pub struct Suspect<'a> {
    pub key: &'a Key,
    pub segment: usize,
    /// Its position in the study.
    pub column: usize,
    pub set: Set,
    pub moved: Move,
    pub deviance: f64,
}

/// Each side's counts of a column's codes, by segment.
pub fn counts(study: &Study, key: &Key, column: usize) -> [Array2<f64>; 2] {
    [0, 1].map(|side| cross(key.side(side), study.columns[column].side(side)))
}

/// The strongest move of each kind in each segment of a key, strongest first. `gate` is for one
/// column in one segment.
pub fn find<'k>(study: &Study, key: &'k Key, column: usize, gate: Gate) -> Vec<Suspect<'k>> {
    let [before, after] = counts(study, key, column);
    let tables = Tables::new(&before, &after);
    let sets = &study.columns[column].sets;
    let gate = gate.among(sets.len());
    let mut suspects = Vec::new();
    for segment in key.segments() {
        let [rows_before, rows] = tables.rows(segment);
        if rows < FEWEST_ROWS.into() {
            continue;
        }
        let new = (rows_before == 0.0).then(|| nulls_of_new(key, segment, &tables, sets));
        let mut strongest: [Option<Suspect>; KINDS] = Default::default();
        for (set, moved) in tables
            .moves(segment, sets, LEAST_DEVIATIONS)
            .chain(new.flatten())
        {
            if moved.size() < LARGE_ENOUGH || moved.now.rows < rows / 4.0 {
                continue;
            }
            let contrast = moved.expected.contrast(moved.now);
            let best = &mut strongest[set.kind as usize];
            if best
                .as_ref()
                .is_none_or(|best| contrast.deviance > best.deviance)
                && gate.exceeds(&contrast, 0.0)
            {
                *best = Some(Suspect {
                    key,
                    segment,
                    column,
                    set: set.clone(),
                    moved,
                    deviance: contrast.deviance,
                });
            }
        }
        let strongest = strongest.into_iter().flatten();
        suspects.extend(strongest.filter(|suspect| suspect.is_breakage() || !suspect.is_resized()));
    }
    suspects.sort_by(|a, b| b.deviance.total_cmp(&a.deviance));
    suspects
}

/// A segment that the reference lacks, such as a new version of an app, may hold any values. It may
/// not hold more nulls than every other segment did.
fn nulls_of_new<'s>(
    key: &Key,
    segment: usize,
    tables: &Tables,
    sets: &'s [Set],
) -> Option<(&'s Set, Move)> {
    let set = sets.iter().find(|set| set.kind == SetKind::Nulls)?;
    let shares = key.segments().map(|other| tables.was(other, set));
    let filled = shares.filter(|share| share.rows >= FEWEST_ROWS.into());
    let most: Share = filled.max_by(|a, b| a.rate().total_cmp(&b.rate()))?;
    let moved = tables.measure(segment, set, most);
    moved.rose().then_some((set, moved))
}

/// Those of one key's and one column's suspects that are not the usual swing. Where the column has
/// drifted anyway, signs of breakage only say where.
pub fn unusual<'s, 'k>(
    study: &Study,
    suspects: &'s [Suspect<'k>],
    has_drifted: bool,
    gate: Gate,
) -> Vec<&'s Suspect<'k>> {
    let mut left: Vec<&Suspect> = suspects.iter().collect();
    let Some(&Suspect { column, .. }) = suspects.first() else {
        return left;
    };
    if study.windows.is_empty() {
        return left;
    }
    let is_exempt = |suspect: &Suspect| has_drifted && suspect.is_breakage();
    let size = |suspect: &Suspect| suspect.moved.size_beyond_noise(1.0);
    let least = |suspect: &Suspect| {
        let in_a_window = suspect.moved.was.rows / study.gate.length.unwrap_or(1.0);
        let is_measured = suspect.is_breakage() || in_a_window >= moves::FEWEST_ROWS;
        if is_measured {
            LARGE_OVER_TIME
        } else {
            LARGE_UNMEASURED
        }
    };
    let gate = gate.among(study.columns[column].sets.len());
    let clump = study.clump(column);
    let is_no_burst = |suspect: &Suspect| {
        let Move { expected, now, .. } = suspect.moved;
        let gained = now.hits - expected.rate() * now.rows;
        if suspect.set.kind == SetKind::Single
            && (0.0..ONE_EVENT).contains(&gained)
            && now.rate() < 0.8
        {
            return false;
        }
        // Nulls and foreign values come in bursts less than the usual values do.
        let clump = if suspect.is_breakage() {
            clump.sqrt()
        } else {
            clump
        };
        let [expected, now] =
            [expected, now].map(|side| Share::from_rate(side.rate(), side.rows / clump));
        gate.exceeds(&expected.contrast(now), 0.0)
    };
    left.retain(|suspect| {
        is_exempt(suspect) || size(suspect) >= least(suspect) && is_no_burst(suspect)
    });
    let (mut unusual, mut doubtful): (Vec<_>, Vec<_>) =
        left.into_iter().partition(|suspect| is_exempt(suspect));
    keep_records(study, &mut doubtful);
    unusual.extend(
        doubtful
            .into_iter()
            .filter(|suspect| !suspect.is_carried(study)),
    );
    unusual.sort_by(|a, b| b.deviance.total_cmp(&a.deviance));
    unusual
}

/// Keeps the moves that clearly pass every move of their kind in the reference's windows.
fn keep_records(study: &Study, suspects: &mut Vec<&Suspect>) {
    let Some(&&Suspect { key, column, .. }) = suspects.first() else {
        return;
    };
    let coded = &study.columns[column];
    let doubt = study.gate.doubt().sqrt();
    let all = cross(key.side(0), coded.side(0));
    let is_tried = |set: &&Set| suspects.iter().any(|suspect| suspect.set.kind == set.kind);
    let sets: Vec<Set> = coded.sets.iter().filter(is_tried).cloned().collect();
    for window in study.cross_by_window(key.side(0), coded.side(0)) {
        let tables = Tables::new(&(&all - &window), &window);
        for segment in key.segments() {
            for (set, moved) in tables.moves(segment, &sets, WINDOW_NOISE) {
                let record = moved.size_beyond_noise(WINDOW_NOISE);
                suspects.retain(|suspect| {
                    let factor = match (suspect.is_breakage(), suspect.segment == segment) {
                        (true, true) => BEYOND_RECORDS[0],
                        (true, false) => 1.0,
                        (false, true) => BEYOND_RECORDS[0] * doubt,
                        (false, false) => BEYOND_RECORDS[1] * doubt,
                    };
                    suspect.set.kind != set.kind
                        || suspect.moved.size_beyond_noise(1.0) > factor * record
                });
            }
        }
        if suspects.is_empty() {
            return;
        }
    }
}

impl Suspect<'_> {
    /// Whether it is a rise in nulls, or in values that no segment held.
    pub fn is_breakage(&self) -> bool {
        matches!(self.set.kind, SetKind::Nulls | SetKind::Foreign) && self.moved.rose()
    }

    /// Whether rows that joined the segment, or left it, could be most of its move. A fault turns
    /// rows into others, so the set gains about as many as the rest loses.
    fn is_resized(&self) -> bool {
        let [was, now] = self.key.shares(self.segment);
        let inside = now * self.moved.now.rate() - was * self.moved.was.rate();
        let outside = now - was - inside;
        let [lost, gained] = [-inside.min(outside), inside.max(outside)];
        lost.min(gained) < LEAST_BALANCE * lost.max(gained)
    }

    /// Whether another column moved within the segment in a way that foretells this move. Its rows
    /// are then of another kind than they were, such as other aircraft on a route, and still sound.
    fn is_carried(&self, study: &Study) -> bool {
        let was = self.moved.was.rate();
        let now = self.moved.now.rate();
        // Columns that come from one join go null together.
        if self.is_breakage() && (self.set.kind == SetKind::Foreign || now > 0.9) {
            return false;
        }
        let others = study.columns.iter().enumerate();
        let others = others.filter(|(at, _)| ![self.column, self.key.column].contains(at));
        others.take(MOST_CARRIERS).any(|(_, other)| {
            let joint = cross(other.side(0), study.columns[self.column].side(0));
            // Two rows of the segment's own share steady the codes that have few.
            let chance = |counts: ArrayView1<f64>| {
                (counts.slice(s![self.set.codes.clone()]).sum() + 2.0 * was) / (counts.sum() + 2.0)
            };
            let chances: Array1<f64> = joint.rows().into_iter().map(chance).collect();
            let [before, after] = [0, 1].map(|side| {
                let counts = cross(self.key.side(side), other.side(side));
                let inside = counts.row(self.segment);
                inside.dot(&chances) / inside.sum().max(1.0)
            });
            (after - before) / (now - was) >= CARRIED
        })
    }

    /// The deviance of this move in the rows outside another's segment. It is nil unless the move
    /// keeps most of its size there.
    pub fn deviance_outside(&self, study: &Study, other: &Self) -> f64 {
        let [before, after] = [0, 1].map(|side| {
            let (codes, size) = self.key.side(side);
            let kept = |(&code, &segment): (&u16, &u16)| match usize::from(segment) == other.segment
            {
                true => MASKED.into(),
                false => code,
            };
            let codes: Vec<u16> = codes.iter().zip(&other.key.codes[side]).map(kept).collect();
            cross((&codes, size), study.columns[self.column].side(side))
        });
        let tables = Tables::new(&before, &after);
        let was = tables.was(self.segment, &self.set);
        let was = if was.rows > 0.0 { was } else { self.moved.was };
        let moved = tables.measure(self.segment, &self.set, was);
        let is_kept = moved.rose() == self.moved.rose() && moved.size() >= KEPT * self.moved.size();
        if is_kept {
            moved.expected.contrast(moved.now).deviance
        } else {
            0.0
        }
    }
}
