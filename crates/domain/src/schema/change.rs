//! One change to one column.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::{Urn, types::Effect};

/// Changes to datasets that the catalog may not show yet, such as those of an open pull request.
pub type Overlay = HashMap<Urn, Vec<Change>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Change {
    Removed {
        column: String,
        #[serde(rename = "type")]
        data_type: String,
    },
    Renamed {
        column: String,
        to: String,
        #[serde(rename = "type")]
        data_type: String,
        /// False when only type and position suggest it, so that it may be a drop and an add.
        certain: bool,
    },
    Retyped {
        column: String,
        from: String,
        to: String,
        #[serde(default, skip_serializing_if = "Effect::is_breaking")]
        effect: Effect,
    },
    Added {
        column: String,
        #[serde(rename = "type")]
        data_type: String,
    },
}

impl Change {
    /// The column as readers of the earlier schema know it.
    pub fn column(&self) -> &str {
        let (Self::Removed { column, .. }
        | Self::Renamed { column, .. }
        | Self::Retyped { column, .. }
        | Self::Added { column, .. }) = self;
        column
    }

    /// Whether something that read the earlier schema may now fail.
    pub fn is_breaking(&self) -> bool {
        match self {
            Self::Added { .. } => false,
            Self::Retyped { effect, .. } => effect.is_breaking(),
            Self::Removed { .. } | Self::Renamed { .. } => true,
        }
    }

    /// The change that undoes this one. The undoing of a retype is always marked as breaking.
    pub fn inverse(&self) -> Self {
        match self.clone() {
            Self::Removed { column, data_type } => Self::Added { column, data_type },
            Self::Added { column, data_type } => Self::Removed { column, data_type },
            Self::Retyped {
                column, from, to, ..
            } => Self::Retyped {
                column,
                from: to,
                to: from,
                effect: Effect::Breaking,
            },
            Self::Renamed {
                column,
                to,
                data_type,
                certain,
            } => Self::Renamed {
                column: to,
                to: column,
                data_type,
                certain,
            },
        }
    }

    /// The change in words, with each name passed through `quote`.
    pub fn describe(&self, quote: impl Fn(&str) -> String) -> String {
        let what = match self {
            Self::Removed { .. } => "removed".to_owned(),
            Self::Added { .. } => "added".to_owned(),
            Self::Retyped {
                from, to, effect, ..
            } => {
                let verb = match effect {
                    Effect::Widened => "widened",
                    Effect::Compatible | Effect::Breaking => "retyped",
                };
                match from.is_empty() {
                    true => format!("{verb} to {}", quote(to)),
                    false => format!("{verb} from {} to {}", quote(from), quote(to)),
                }
            }
            Self::Renamed {
                to, certain: true, ..
            } => format!("renamed to {}", quote(to)),
            Self::Renamed { to, .. } => format!("removed, probably renamed to {}", quote(to)),
        };
        format!("column {} {what}", quote(self.column()))
    }
}
