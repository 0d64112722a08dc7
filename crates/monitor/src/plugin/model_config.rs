//! The keys of a `[[model]]` rule that say what the columns of its log are.

use dataforge_domain::schema::same_name;
use dataforge_performance::Roles;
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct ModelConfig {
    /// One column, or one for each class.
    pub prediction: Option<Vec<String>>,
    pub label: Option<Label>,
    pub version_column: Option<String>,
    /// The label that each prediction column is the chance of.
    pub classes: Option<Vec<String>>,
    pub regression: Option<bool>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Label {
    pub column: String,
    /// The column that joins another source of labels to the log.
    pub key: Option<String>,
}

impl ModelConfig {
    /// Each key from this rule, else from a later one.
    pub fn or(self, later: Self) -> Self {
        Self {
            prediction: self.prediction.or(later.prediction),
            label: self.label.or(later.label),
            version_column: self.version_column.or(later.version_column),
            classes: self.classes.or(later.classes),
            regression: self.regression.or(later.regression),
        }
    }

    /// Whether a column is the prediction, the label, its key or the version, and so no feature.
    pub fn names(&self, column: &str) -> bool {
        let predictions = self.prediction.iter().flatten();
        let label = self.label.iter().map(|label| &label.column);
        let mut names = predictions.chain(label).chain(self.bookkeeping());
        names.any(|name| same_name(name, column))
    }

    fn bookkeeping(&self) -> impl Iterator<Item = &String> {
        let key = self.label.iter().flat_map(|label| &label.key);
        key.chain(&self.version_column)
    }

    /// `ignore_columns` has no part in this: a feature whose drift is not judged still has a cost.
    pub fn roles(&self, time_column: Option<&str>) -> Roles {
        let label = self.label.as_ref().map(|label| label.column.clone());
        Roles {
            predictions: self.prediction.clone().unwrap_or_default(),
            label: label.unwrap_or_default(),
            time: time_column.map(str::to_owned),
            ignored: self.bookkeeping().cloned().collect(),
        }
    }
}
