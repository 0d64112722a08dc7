//! The contract between a check and the rest of the product.
//!
//! A check is a pure function of its subject, of what has been observed of it, and of a state of its
//! own. It never sees an incident. What people and other processes have decided reaches it as a
//! [`BaselineChange`], in terms of its own evidence.

mod chart;
mod check;
mod context;
mod metrics;
mod model_config;
mod model_read;
mod packed;
mod registry;
mod subject;

pub(crate) use self::context::RESTORE_STATE;
pub use self::{
    chart::{
        Chart, ColumnDay, ColumnHistogram, ColumnState, DayRows, DriftDay, DriftMap, Histograms,
        ScoreWindow,
    },
    check::{About, BaselineChange, Check, Need, ReportedFault},
    context::{
        Context, Counts, Halt, Heard, Observations, Output, ParsedRecords, Read, RowQuery, Sampled,
        Side, SideRecord,
    },
    metrics::{DayMetric, EstimatedSpan, MeasuredSpan, ModelMetrics, SegmentMetrics},
    model_config::{Label, ModelConfig},
    model_read::{Fingerprints, LabelledDay, ModelAnswer, ModelRead, ModelRows, Reference},
    registry::{Evaluation, Registered, Registry},
    subject::{CheckConfig, ColumnConfig, Defaults, RuleLookup, SourceNames, Subject},
};
