//! Compares column types by what they can hold, and not by how they are spelled.
//!
//! A spelling is split into its parts (`spelling`), read as a platform means it (`parse`), and the
//! two meanings are compared (`meaning`).

mod meaning;
mod parse;
mod platform;
mod spelling;
#[cfg(test)]
mod tests;

pub use self::{meaning::Effect, platform::Platform, spelling::UNION_SEPARATOR};
use self::{
    meaning::Type,
    parse::{Parser, Sizes},
};

impl Platform {
    /// The effect of a change between two types that the catalog holds. `None` if they are one
    /// type.
    pub fn retype(self, from: &str, to: &str) -> Option<Effect> {
        self.compare(from, to, Sizes::MayBeOmitted)
    }

    /// The same for a type `to` that SQL declares, where a missing size is the platform's default.
    pub fn redeclare(self, from: &str, to: &str) -> Option<Effect> {
        self.compare(from, to, Sizes::Declared)
    }

    /// False for what a connector writes in place of a type that it does not know.
    pub fn is_type(self, spelling: &str) -> bool {
        let parser = Parser {
            platform: self,
            sizes: Sizes::MayBeOmitted,
        };
        !matches!(
            parser.parse(&spelling.to_lowercase(), 0),
            Type::Unknown | Type::Any(_)
        )
    }

    fn compare(self, from: &str, to: &str, sizes: Sizes) -> Option<Effect> {
        if from == to {
            return None;
        }
        let from = from.to_lowercase();
        let to = to.to_lowercase();
        if spelling::letters(&from) == spelling::letters(&to) {
            return None;
        }
        let platform = self.behind([&from, &to]);
        let parse = |text, sizes| Parser { platform, sizes }.parse(text, 0);
        parse(&from, Sizes::MayBeOmitted).becomes(&parse(&to, sizes))
    }
}
