//! The vocabulary that every part shares. It imports no other part, and does no I/O.

mod activity;
mod annotation;
pub mod connector;
mod incident;
mod lineage;
mod schedule;
pub mod schema;
mod snapshot;
mod summary;
pub mod text;
pub mod time;
mod types;
mod urn;
pub mod words;

pub use activity::{Activity, Operation, OperationKind};
pub use annotation::{Annotations, Facet, Notes};
pub use incident::{Incident, IncidentType, Priority, Stage};
pub use lineage::{Asset, Lineage, Reach};
pub use schedule::{Cron, Sla, Timetable};
pub use schema::{Change, Column, Overlay, Schema};
pub use snapshot::{ColumnFlow, Edge, ModelVersion, Modified, Snapshot, Via, View};
pub use summary::{ColumnSummary, Extent, Summary};
pub use urn::{Kind, Urn};
