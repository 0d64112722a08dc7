//! What a type can hold, and whether another holds the same, more or less.

use std::{cmp::Ordering, collections::BTreeMap};

use serde::{Deserialize, Serialize};

/// The size of a type that has no limit.
pub const UNLIMITED: i64 = i64::MAX;

/// What a new type does to a column's readers, from the mildest to the worst.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It holds the same values in another way, as with another collation.
    Compatible,
    /// It holds every earlier value, and more.
    Widened,
    /// It holds less, or values of another kind.
    #[default]
    Breaking,
}

/// A size that is `None` is not known, and so differs from no other.
#[derive(Debug, PartialEq)]
pub enum Type {
    /// The connector did not know the type.
    Unknown,
    /// Only DataHub's own class of it is known.
    Any(Family),
    Boolean,
    Integer {
        bits: i64,
        is_signed: bool,
    },
    Decimal {
        whole_digits: Option<i64>,
        scale: Option<i64>,
    },
    Float {
        bits: Option<i64>,
    },
    Text(Text),
    Binary {
        length: Option<i64>,
    },
    Date,
    /// `digits` are those of a second's fraction. `variant` tells apart two types that hold the
    /// same.
    Time {
        has_date: bool,
        is_zoned: Option<bool>,
        digits: Option<i64>,
        variant: u8,
    },
    Json {
        is_binary: bool,
    },
    Enum {
        name: Option<String>,
        labels: Vec<String>,
    },
    Array(Box<Type>),
    Map(Box<[Type; 2]>),
    /// The fields in order. Empty when they are not given.
    Struct(Vec<(String, Type)>),
    Union(Vec<Type>),
    /// Any other, which is equal only to itself.
    Named {
        name: String,
        arguments: Vec<String>,
    },
}

#[derive(Debug, Default, PartialEq)]
pub struct Text {
    pub length: Option<i64>,
    pub is_padded: bool,
    /// The most bytes a character can have: 1 in Latin-1, 4 in all of Unicode.
    pub repertoire: Option<i64>,
    pub collation: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Number,
    Text,
    Time,
}

impl Effect {
    pub fn is_breaking(&self) -> bool {
        *self == Self::Breaking
    }
}

impl Type {
    /// `None` if the two are one type. `None` sorts below any effect, so `max` gives the worse.
    pub fn becomes(&self, new: &Self) -> Option<Effect> {
        use Type::*;
        match (self, new) {
            _ if self == new => None,
            (Unknown, _) | (_, Unknown) => None,
            (Union(_), _) | (_, Union(_)) => union(self.members(), new.members()),
            (Any(family), other) | (other, Any(family)) => {
                breaks_if(other.family() != Some(*family))
            }
            (
                Integer { bits, is_signed },
                Integer {
                    bits: new_bits,
                    is_signed: stays_signed,
                },
            ) => {
                let holds_all = new_bits > bits && (*stays_signed || !is_signed);
                Some(Effect::Widened).max(breaks_if(!holds_all))
            }
            (Integer { bits, is_signed }, Decimal { whole_digits, .. }) => {
                let needed = (((bits - i64::from(*is_signed)) as f64) * 2_f64.log10()).ceil();
                Some(Effect::Widened).max(size(Some(needed as i64), *whole_digits))
            }
            (
                Decimal {
                    whole_digits: Some(digits),
                    scale: Some(0),
                },
                Integer {
                    bits,
                    is_signed: true,
                },
            ) => {
                let held = (((bits - 1) as f64) * 2_f64.log10()).floor();
                Some(Effect::Widened).max(size(Some(*digits), Some(held as i64)))
            }
            // A float is exact for integers of up to half its bits.
            (Integer { bits, .. }, Float { bits: new_bits }) => {
                Some(Effect::Widened).max(size(Some(bits * 2), new_bits.or(Some(64))))
            }
            (
                Decimal {
                    whole_digits,
                    scale,
                },
                Decimal {
                    whole_digits: new_digits,
                    scale: new_scale,
                },
            ) => size(*whole_digits, *new_digits).max(size(*scale, *new_scale)),
            (Float { bits: old }, Float { bits: new })
            | (Binary { length: old }, Binary { length: new }) => size(*old, *new),
            (Text(old), Text(new)) => old.becomes(new),
            (
                Time {
                    has_date,
                    is_zoned,
                    digits,
                    variant,
                },
                Time {
                    has_date: keeps_date,
                    is_zoned: stays_zoned,
                    digits: new_digits,
                    variant: new_variant,
                },
            ) => {
                let zone_differs = is_zoned
                    .zip(*stays_zoned)
                    .is_some_and(|(old, new)| old != new);
                breaks_if(has_date != keeps_date || zone_differs)
                    .max(size(*digits, *new_digits))
                    .max((variant != new_variant).then_some(Effect::Compatible))
            }
            (Json { .. }, Json { .. }) => Some(Effect::Compatible),
            (Enum { labels: old, .. }, Enum { labels: new, .. }) => {
                let label = |label| (label, &Unknown);
                named_parts(
                    old.iter().map(label).collect(),
                    new.iter().map(label).collect(),
                )
            }
            // One connector lists a PostgreSQL enum's labels, and the next gives its name.
            (Enum { name: own, .. }, Named { name, .. })
            | (Named { name, .. }, Enum { name: own, .. }) => {
                breaks_if(own.as_deref() != name.rsplit('.').next())
            }
            (Enum { labels, .. }, Text(text)) => {
                let longest = labels
                    .iter()
                    .map(|label| label.chars().count() as i64)
                    .max();
                Some(Effect::Widened).max(size(longest, text.length))
            }
            (Array(old), Array(new)) => old.becomes(new),
            (Map(old), Map(new)) => old[0].becomes(&new[0]).max(old[1].becomes(&new[1])),
            (Struct(old), Struct(new)) => {
                let [old, new] = [old, new]
                    .map(|fields| fields.iter().map(|(name, field)| (name, field)).collect());
                named_parts(old, new)
            }
            (
                Named { name, arguments },
                Named {
                    name: new_name,
                    arguments: new_arguments,
                },
            ) => {
                let both_given = !arguments.is_empty() && !new_arguments.is_empty();
                breaks_if(
                    !same_qualified_name(name, new_name)
                        || (both_given && arguments != new_arguments),
                )
            }
            _ => Some(Effect::Breaking),
        }
    }

    fn members(&self) -> &[Self] {
        match self {
            Self::Union(members) => members,
            _ => std::slice::from_ref(self),
        }
    }

    fn family(&self) -> Option<Family> {
        match self {
            Self::Any(family) => Some(*family),
            Self::Integer { .. } | Self::Decimal { .. } | Self::Float { .. } => {
                Some(Family::Number)
            }
            Self::Text(_) => Some(Family::Text),
            Self::Date | Self::Time { .. } => Some(Family::Time),
            _ => None,
        }
    }
}

impl Text {
    fn becomes(&self, new: &Self) -> Option<Effect> {
        let collation = match (&self.collation, &new.collation) {
            (old, new) if old == new => None,
            (None, _) => Some(Effect::Widened),
            _ => Some(Effect::Compatible),
        };
        size(self.length, new.length)
            .max(size(self.repertoire, new.repertoire))
            .max(size(
                Some((!self.is_padded).into()),
                Some((!new.is_padded).into()),
            ))
            .max(collation)
    }
}

fn breaks_if(condition: bool) -> Option<Effect> {
    condition.then_some(Effect::Breaking)
}

fn size(old: Option<i64>, new: Option<i64>) -> Option<Effect> {
    match new?.cmp(&old?) {
        Ordering::Less => Some(Effect::Breaking),
        Ordering::Equal => None,
        Ordering::Greater => Some(Effect::Widened),
    }
}

/// `public.mood` is `mood`, and is not `archive.mood`.
fn same_qualified_name(a: &str, b: &str) -> bool {
    a.rsplit('.').zip(b.rsplit('.')).all(|(a, b)| a == b)
}

/// Compares a struct's fields or an enum's labels. A side that lists none is not known.
fn named_parts(old: Vec<(&String, &Type)>, new: Vec<(&String, &Type)>) -> Option<Effect> {
    if old.is_empty() || new.is_empty() {
        return None;
    }
    let by_name: BTreeMap<_, _> = new.iter().copied().collect();
    let each = old.iter().map(|(name, part)| match by_name.get(name) {
        Some(kept) => part.becomes(kept),
        None => Some(Effect::Breaking),
    });
    let is_reordered = old.iter().zip(&new).any(|(old, new)| old.0 != new.0);
    each.max()
        .flatten()
        .max((new.len() > old.len()).then_some(Effect::Widened))
        .max(is_reordered.then_some(Effect::Compatible))
}

/// A new member of another kind breaks readers too: a column of numbers now holds some text.
fn union(old: &[Type], new: &[Type]) -> Option<Effect> {
    let effects: Vec<Vec<_>> = old
        .iter()
        .map(|member| new.iter().map(|heir| member.becomes(heir)).collect())
        .collect();
    let kept = effects.iter().flat_map(|row| row.iter().min());
    let gained = (0..new.len()).flat_map(|at| effects.iter().map(|row| &row[at]).min());
    kept.chain(gained).copied().max().flatten()
}
