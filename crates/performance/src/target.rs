//! What a model predicts: its task, and which label belongs to which prediction column.

use dataforge_adapters::{BatchColumn, ReadAs, Sample, SampleValues, class_number, label_key};
use serde::{Deserialize, Serialize};

use crate::stats::{mean, value_counts};
use crate::{Metric, Roles, Unusable};

pub const MOST_CLASSES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Binary,
    Multiclass,
    Regression,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub task: Task,
    /// The [`label_value`] of each class. Binary has the negative first; regression has none.
    classes: Vec<f64>,
}

/// A label as one number: a number is itself, a boolean is 0 or 1, and other text is its key,
/// whatever its case. A blank is NaN, which stands for no label.
pub fn label_value(text: &[u8]) -> f64 {
    match text {
        [digit @ b'0'..=b'9'] => f64::from(digit - b'0'),
        b"false" | b"0.0" => 0.0,
        b"true" | b"1.0" => 1.0,
        _ => match String::from_utf8_lossy(text).trim().to_lowercase().as_str() {
            "" => f64::NAN,
            "false" | "no" => 0.0,
            "true" | "yes" => 1.0,
            word => word
                .parse()
                .unwrap_or_else(|_| label_key(word.as_bytes()) as f64),
        },
    }
}

impl Task {
    /// The metric that decides whether a model is hurt.
    pub fn headline(self) -> Metric {
        match self {
            Self::Binary | Self::Multiclass => Metric::RocAuc,
            Self::Regression => Metric::Mae,
        }
    }
}

impl Target {
    /// [`Self::regression`] or else [`Self::infer`], if the sample's scores suit the result.
    pub fn of(
        sample: &Sample,
        roles: &Roles,
        classes: &[String],
        is_regression: bool,
    ) -> Result<Self, Unusable> {
        let target = match is_regression {
            true => Self::regression(sample, roles)?,
            false => Self::infer(sample, roles, classes)?,
        };
        roles.checked_scores(sample, &target)?;
        Ok(target)
    }

    /// For a label that is a number, however few values it has.
    pub fn regression(sample: &Sample, roles: &Roles) -> Result<Self, Unusable> {
        if roles.labels(sample)?.iter().all(|label| label.is_nan()) {
            return Err(Unusable::AllNull(roles.label.clone()));
        }
        if label_texts(sample, &roles.label).iter().any(is_text) {
            return Err(Unusable::NotNumbers(roles.label.clone()));
        }
        Ok(Self {
            task: Task::Regression,
            classes: Vec::new(),
        })
    }

    /// Works the task out from labelled rows. `named` may give the class of each prediction column.
    /// Otherwise a single score is the chance of 1 or true, or else of the class that scores
    /// higher; and several columns go with the classes that end their names, or else in order.
    pub fn infer(sample: &Sample, roles: &Roles, named: &[String]) -> Result<Self, Unusable> {
        let scores = roles.scores(sample)?;
        let labels = roles.labels(sample)?;
        let found = value_counts(labels.iter().copied());
        let mut classes: Vec<f64> = found.iter().map(|&(value, _)| value).collect();
        let label = roles.label.clone();
        let texts = label_texts(sample, &label);
        // Whole numbers beside scores from 0 to 1 are the numbers of classes.
        let are_classes = texts.iter().any(is_text)
            || classes.iter().all(|class| class.fract() == 0.0)
                && !scores[0].iter().any(|score| (score - 0.5).abs() > 0.5);
        let task = match (scores.len(), classes.len()) {
            (columns, _) if columns > MOST_CLASSES => {
                return Err(Unusable::TooManyClasses(columns));
            }
            (_, 0) => return Err(Unusable::AllNull(label)),
            (_, 1) => return Err(Unusable::OneClass(label)),
            (1, 2) => Task::Binary,
            (1, _) if named.is_empty() && !are_classes => return Self::regression(sample, roles),
            (columns, classes) if columns == classes => Task::Multiclass,
            (columns, classes) => {
                return Err(Unusable::ClassCount {
                    label,
                    classes,
                    columns,
                });
            }
        };
        if named.is_empty() && task == Task::Binary {
            let mean_score = |class: f64| {
                let rows = labels.iter().zip(&scores[0]);
                let rows = rows.filter(|&(&label, score)| label == class && score.is_finite());
                mean(rows.map(|(_, &score)| score))
            };
            if classes != [0.0, 1.0] && mean_score(classes[0]) > mean_score(classes[1]) {
                classes.reverse();
            }
        } else if named.is_empty() {
            classes = by_column_name(&roles.predictions, &texts, &classes)
                .unwrap_or_else(|| in_order(classes, texts));
        }
        // Each named class moves to the end, which leaves a binary model's negative class first.
        for (place, name) in (1..).zip(named) {
            let value = label_value(name.as_bytes());
            let Some(index) = classes.iter().position(|&class| class == value) else {
                return Err(Unusable::NoSuchClass { label, place });
            };
            classes[index..].rotate_left(1);
        }
        Ok(Self { task, classes })
    }

    pub(crate) fn class_count(&self) -> usize {
        self.classes.len()
    }

    /// How to stream the label column, for [`label_value`] if it is text.
    pub fn read_label_as(&self) -> ReadAs {
        match self.task {
            Task::Regression => ReadAs::Number,
            Task::Binary | Task::Multiclass => ReadAs::Label,
        }
    }

    /// One row's label, from a column that was streamed as [`Self::read_label_as`] says. Text that
    /// names no class may spell one in another way, as `t` spells 1.
    pub(crate) fn label_in(&self, column: &BatchColumn, row: usize) -> f64 {
        if let BatchColumn::Numbers(numbers) = column {
            return numbers[row];
        }
        let Some(text) = column.text(row) else {
            return f64::NAN;
        };
        match label_value(text) {
            label if self.classes.contains(&label) => label,
            label => class_number(text).unwrap_or(label),
        }
    }

    /// A label's class number, or for regression the label itself. It is NaN for no label, and
    /// `None` for a class that the model does not have.
    pub fn outcome(&self, label: f64) -> Option<f64> {
        if !label.is_finite() {
            return Some(f64::NAN);
        }
        if self.task == Task::Regression {
            return Some(label);
        }
        let class = self.classes.iter().position(|&class| class == label)?;
        Some(class as f64)
    }

    /// Whether a classifier could not have given this score.
    pub fn refuses(&self, score: f64) -> bool {
        // Rounding can leave a probability just outside.
        self.task != Task::Regression && (score - 0.5).abs() > 0.5 + 1e-6
    }
}

fn is_text(label: &&str) -> bool {
    label.trim().parse::<f64>().is_err()
}

/// The labels as they are spelled, if the column is text.
fn label_texts<'a>(sample: &'a Sample, label: &str) -> Vec<&'a str> {
    match sample.column(label).map(|column| &column.values) {
        Some(SampleValues::Labels(labels)) => (labels.levels.iter())
            .filter_map(|level| level.label.as_deref())
            .collect(),
        _ => Vec::new(),
    }
}

/// Pairs `p_cat` with `cat` and `score_2` with 2, if that gives each column a class of its own.
fn by_column_name(columns: &[String], texts: &[&str], classes: &[f64]) -> Option<Vec<f64>> {
    let letters = |text: &str| {
        text.to_lowercase()
            .replace(|letter: char| !letter.is_alphanumeric(), "")
    };
    let names: Vec<String> = match texts {
        [] => classes.iter().map(f64::to_string).collect(),
        _ => texts.iter().map(ToString::to_string).collect(),
    };
    let class_of = |column: &String| {
        let column = letters(column);
        let endings = names.iter().filter(|name| column.ends_with(&letters(name)));
        let longest = endings.max_by_key(|name| letters(name).len())?;
        Some(label_value(longest.as_bytes()))
    };
    let paired: Vec<f64> = columns.iter().map(class_of).collect::<Option<_>>()?;
    (value_counts(paired.iter().copied()).len() == paired.len()).then_some(paired)
}

/// Numbers ascending and text by its spelling, as scikit-learn orders classes.
fn in_order(mut classes: Vec<f64>, mut texts: Vec<&str>) -> Vec<f64> {
    texts.sort_unstable();
    let is_spelled = |text: &str, class: f64| label_value(text.as_bytes()) == class;
    classes.sort_by_key(|&class| texts.iter().position(|text| is_spelled(text, class)));
    classes
}
