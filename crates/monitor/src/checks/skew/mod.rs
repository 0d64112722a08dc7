//! Catches a feature that a model was trained on, and that its log has never held.
//!
//! The distribution check compares the columns that both sides have, and reports one that vanishes.

mod evidence;

use std::collections::BTreeSet;

use dataforge_adapters::{Sample, SampleColumn, SampleValues};
use dataforge_domain::{
    Kind,
    schema::same_name,
    text::{self, list, one_line},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::evidence::Evidence;
use crate::{
    Finding, Outcome, Severity,
    plugin::{About, BaselineChange, Check, Context, Halt, ReportedFault, RowQuery, Side, Subject},
};

pub struct Skew;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// A digest of the settings that `unseen` was found under.
    rule: String,
    /// The training features that the log has not been seen to hold.
    unseen: BTreeSet<String>,
    /// The log has been seen to hold some feature. A log of scores alone is not checked.
    logs_features: bool,
    /// The fingerprint and window of the log when it was last read.
    stamp: Option<String>,
    accepted: BTreeSet<String>,
    since: Option<Timestamp>,
}

impl Check for Skew {
    type State = State;
    type Evidence = Evidence;
    const ABOUT: About = About {
        subjects: &[Kind::Model],
        watches_data: false,
        ..About::DEFAULT
    };

    fn evaluate(
        context: &Context,
        state: &mut State,
        unresolved: Option<&ReportedFault<Evidence>>,
    ) -> Result<Option<Outcome>, Halt> {
        let subject = context.subject;
        let declared = declared_features(subject);
        let has_training_data = subject
            .source
            .as_ref()
            .is_some_and(|names| names.reference.is_some());
        let can_tell_features = !declared.is_empty() || subject.config.model.label.is_some();
        if !has_training_data || !can_tell_features || subject.asset.unreadable().is_some() {
            return Ok(None);
        }
        let fingerprint = context.source_version()?;
        let reference = context.fingerprints()?.reference;
        let rule = text::digest(
            &format!("{} {declared:?} {reference:?}", Self::rule(subject)),
            24,
        );
        if state.rule != rule {
            let training = context.rows(RowQuery {
                side: Side::Reference,
                range: None,
                columns: None,
            })?;
            *state = State {
                rule,
                unseen: training_features(subject, &training, &declared),
                accepted: std::mem::take(&mut state.accepted),
                ..State::default()
            };
        }
        let length = subject.config.window_length();
        let window = context
            .arrivals()?
            .map(|arrivals| arrivals.window(length, context.now));
        let stamp =
            fingerprint.map(|fingerprint| text::digest(&format!("{fingerprint} {window:?}"), 24));
        let is_open = !state.unseen.is_subset(&state.accepted) || !state.logs_features;
        let is_news = stamp.is_none() || stamp != state.stamp;
        if is_open && is_news && !state.unseen.is_empty() && window != Some(None) {
            let names = state.unseen.iter().cloned().collect();
            let logged = context.rows(RowQuery {
                side: Side::Source,
                range: window.flatten(),
                columns: Some(names),
            })?;
            let before = state.unseen.len();
            // A folder lists the columns of all its files, so only one with a value counts.
            let is_held = |column: &SampleColumn| !matches!(column.values, SampleValues::Empty);
            state
                .unseen
                .retain(|name| !logged.column(name).is_some_and(is_held));
            state.logs_features |= state.unseen.len() < before;
            state.stamp = stamp;
        }
        if !state.logs_features {
            return Ok(None);
        }
        let missing: Vec<_> = state.unseen.difference(&state.accepted).cloned().collect();
        if missing.is_empty() {
            state.since = None;
            return Ok(Some(Outcome::healthy(
                "its log has the features that it was trained on",
            )));
        }
        let since =
            *(state.since).get_or_insert(unresolved.map_or(context.now, |fault| fault.since));
        let evidence = Evidence {
            missing,
            omitted: None,
        };
        Ok(Some(Finding::new(Severity::Warn, evidence, since).into()))
    }

    fn rebase(
        _: &Context,
        state: &mut State,
        change: BaselineChange<Evidence>,
    ) -> Result<Option<String>, Halt> {
        let reported = |fault: ReportedFault<Evidence>| {
            fault
                .evidence
                .into_iter()
                .flat_map(|evidence| evidence.missing)
        };
        match change {
            BaselineChange::Accept(fault) => state.accepted.extend(reported(fault)),
            BaselineChange::Restore(fault) => {
                state.accepted = &state.accepted - &reported(fault).collect();
            }
            BaselineChange::AcceptPresent(_) if state.since.is_some() => {
                state.accepted.extend(state.unseen.clone());
                let names = list(state.unseen.iter().map(|name| one_line(name)), 6);
                return Ok(Some(format!("a log without {names}")));
            }
            _ => {}
        }
        Ok(None)
    }

    fn rule(subject: &Subject) -> String {
        let config = &subject.config;
        let names = subject
            .source
            .as_ref()
            .map(|names| (&names.source, &names.reference));
        serde_json::json!([names, config.ignore_columns, config.model]).to_string()
    }
}

/// The names of the features that the catalog gives the model.
fn declared_features(subject: &Subject) -> Vec<String> {
    let upstreams = subject.asset.upstreams().map(|edge| &edge.to);
    let features = upstreams.filter(|urn| urn.kind() == Kind::Feature);
    features.map(|urn| urn.name().into_owned()).collect()
}

/// The training columns that the catalog names as features. If it names none of them, every column
/// that has no other role, provided that the label is known.
fn training_features(
    subject: &Subject,
    training: &Sample,
    declared: &[String],
) -> BTreeSet<String> {
    let config = &subject.config;
    let is_declared =
        |column: &SampleColumn| declared.iter().any(|name| same_name(name, &column.name));
    let has_declared = training.columns.iter().any(is_declared);
    let is_feature = |column: &&SampleColumn| match has_declared {
        true => is_declared(column),
        false => config.model.label.is_some() && could_be_feature(&column.values, training.rows),
    };
    let names = training
        .columns
        .iter()
        .filter(is_feature)
        .map(|column| column.name.clone());
    names.filter(|name| !config.ignores(name)).collect()
}

/// Not a time, an id, or a column with one value.
fn could_be_feature(values: &SampleValues, rows: usize) -> bool {
    let distinct = match values {
        SampleValues::Labels(labels) => labels.levels.len(),
        SampleValues::Numbers { values, .. } if values.iter().all(|value| value.fract() == 0.0) => {
            BTreeSet::from_iter(values.iter().map(|value| value.to_bits())).len()
        }
        SampleValues::Numbers { .. } => return true,
        SampleValues::Times(_) | SampleValues::Empty => return false,
    };
    distinct > 1 && distinct < rows * 9 / 10
}
