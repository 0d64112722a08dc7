//! The checks that a process runs, each with its types erased: states and evidence pass as JSON.

use std::marker::PhantomData;

use dataforge_domain::text;
use jiff::Timestamp;
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::{
    chart::Chart,
    check::{About, BaselineChange, Check, Need, ReportedFault},
    context::{Context, Halt, Output, Read},
    subject::Subject,
};
use crate::{CheckName, Describe, Evidence, Outcome, UnknownReason, observed::Observed};

#[derive(Default)]
pub struct Registry(Vec<Registered>);

pub struct Registered {
    pub name: CheckName,
    pub about: About,
    /// The kind of record that holds its states.
    pub state_kind: &'static str,
    /// Its evidence is enough to rebuild its baseline from.
    pub can_rebuild: bool,
    check: Box<dyn AnyCheck>,
}

/// One run of a check that needed nothing more to be read.
pub struct Evaluation {
    pub outcome: Option<Outcome>,
    /// The check's state, if it has changed.
    pub state: Option<Box<RawValue>>,
    pub output: Output,
    /// What the last of the baseline changes came to, or why one of them could not be made.
    pub rebased: Result<Option<String>, UnknownReason>,
    pub has_new_baseline: bool,
    /// The subject meets the expectation of the unresolved fault, whatever rule that was under.
    pub has_recovered: bool,
}

/// [`Check`] without its types.
trait AnyCheck: Send + Sync {
    fn needs<'a>(&self, subject: &Subject<'a>) -> Vec<Need<'a>>;
    fn rule(&self, subject: &Subject) -> String;
    fn evidence(&self, json: &Value) -> Option<Evidence>;
    fn has_baseline(&self, state: Option<&RawValue>) -> bool;
    fn charts(&self, state: Option<&RawValue>, observed: &Observed, now: Timestamp) -> Vec<Chart>;
    fn run(
        &self,
        context: Context,
        state: Option<&RawValue>,
        changes: &[BaselineChange<Value>],
        unresolved: Option<&ReportedFault<Value>>,
    ) -> serde_json::Result<Result<Evaluation, Read>>;
}

impl Evaluation {
    /// For a check that must not run.
    pub fn skipped(reason: UnknownReason) -> Self {
        Self {
            outcome: Some(reason.clone().into()),
            state: None,
            output: Output::default(),
            rebased: Err(reason),
            has_new_baseline: false,
            has_recovered: false,
        }
    }
}

impl Registry {
    pub fn with<C: Check>(mut self) -> Self {
        self.0.push(Registered {
            name: CheckName::new(C::Evidence::KIND),
            about: C::ABOUT,
            state_kind: format!("check:{}", C::Evidence::KIND).leak(),
            can_rebuild: C::Evidence::IS_KEPT_EXACT,
            check: Box::new(Erased::<C>(PhantomData)),
        });
        self
    }

    /// In the order in which they run and are shown.
    pub fn iter(&self) -> impl Iterator<Item = &Registered> + Clone {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Registered> {
        self.iter().find(|check| check.name.as_str() == name)
    }

    /// Reads the stored evidence of any of the checks.
    pub fn evidence(&self, json: &Value) -> Option<Evidence> {
        self.get(json["kind"].as_str()?)?.check.evidence(json)
    }
}

impl Registered {
    pub fn needs<'a>(&self, subject: &Subject<'a>) -> Vec<Need<'a>> {
        self.check.needs(subject)
    }

    /// A digest of [`Check::rule`].
    pub fn rule(&self, subject: &Subject) -> String {
        text::digest(&self.check.rule(subject), 8)
    }

    pub fn has_baseline(&self, state: Option<&RawValue>) -> bool {
        self.check.has_baseline(state)
    }

    pub fn charts(
        &self,
        state: Option<&RawValue>,
        observed: &Observed,
        now: Timestamp,
    ) -> Vec<Chart> {
        self.check.charts(state, observed, now)
    }

    /// Makes the baseline changes in order, and then evaluates. The inner error is what must be
    /// read before the next try, and the outer one a state that does not parse.
    pub fn run(
        &self,
        context: Context,
        state: Option<&RawValue>,
        changes: &[BaselineChange<Value>],
        unresolved: Option<&ReportedFault<Value>>,
    ) -> serde_json::Result<Result<Evaluation, Read>> {
        self.check.run(context, state, changes, unresolved)
    }
}

struct Erased<C>(PhantomData<fn() -> C>);

fn parse_state<C: Check>(json: Option<&RawValue>) -> serde_json::Result<C::State> {
    json.map_or_else(
        || Ok(C::State::default()),
        |json| serde_json::from_str(json.get()),
    )
}

impl<C: Check> AnyCheck for Erased<C> {
    fn needs<'a>(&self, subject: &Subject<'a>) -> Vec<Need<'a>> {
        C::needs(subject)
    }

    fn rule(&self, subject: &Subject) -> String {
        C::rule(subject)
    }

    fn evidence(&self, json: &Value) -> Option<Evidence> {
        Evidence::parse::<C::Evidence>(json).map(Evidence::new)
    }

    fn has_baseline(&self, state: Option<&RawValue>) -> bool {
        parse_state::<C>(state).is_ok_and(|state| C::has_baseline(&state))
    }

    fn charts(&self, state: Option<&RawValue>, observed: &Observed, now: Timestamp) -> Vec<Chart> {
        let state = parse_state::<C>(state);
        state
            .map(|state| C::charts(&state, observed, now))
            .unwrap_or_default()
    }

    fn run(
        &self,
        context: Context,
        state: Option<&RawValue>,
        changes: &[BaselineChange<Value>],
        unresolved: Option<&ReportedFault<Value>>,
    ) -> serde_json::Result<Result<Evaluation, Read>> {
        let before = parse_state::<C>(state)?;
        let mut state = before.clone();
        let rebased = changes.iter().try_fold(None, |_, change| {
            C::rebase(&context, &mut state, change.read_as(Evidence::parse))
        });
        let rebased = match rebased {
            Ok(baseline) => Ok(baseline),
            Err(Halt::Unknown(reason)) => Err(reason),
            Err(Halt::Read(read)) => return Ok(Err(read)),
        };
        let unresolved = unresolved.map(|fault| fault.read_as(Evidence::parse));
        let evaluated = match &rebased {
            Ok(_) => C::evaluate(&context, &mut state, unresolved.as_ref()),
            Err(reason) => Err(reason.clone().into()),
        };
        let outcome = match evaluated {
            Ok(outcome) => outcome,
            Err(Halt::Unknown(reason)) => Some(reason.into()),
            Err(Halt::Read(read)) => return Ok(Err(read)),
        };
        let failed = unresolved.and_then(|fault| fault.evidence);
        Ok(Ok(Evaluation {
            outcome,
            rebased,
            has_new_baseline: C::has_baseline(&state) && !C::has_baseline(&before),
            has_recovered: failed
                .is_some_and(|failed| C::has_recovered_from(&state, &failed, context.now)),
            state: (state != before)
                .then(|| to_raw_value(&state))
                .transpose()?,
            output: context.output.into_inner(),
        }))
    }
}
