//! One account of how a column's true values became those that were logged.

use super::crosstab::Channel;
use super::fault::Fault;
use super::lattice::Map;

pub struct Explanation {
    pub fault: Fault,
    pub channel: Channel,
    /// A prior from the values' shape, in nats. It only chooses between explanations.
    pub preference: f64,
    /// The penalty for the parameters that it has fitted to the rows, in nats.
    pub charge: f64,
    /// Whether it is too simple to restore the column's shares by chance.
    pub is_simple: bool,
    /// An exact map back, and whether it is for novel values alone.
    pub map: Option<(Map, bool)>,
}

impl Explanation {
    pub fn new(fault: Fault, channel: Channel, preference: f64) -> Self {
        Self {
            fault,
            channel,
            preference,
            charge: 0.0,
            is_simple: false,
            map: None,
        }
    }

    pub fn simple(self) -> Self {
        Self {
            is_simple: true,
            ..self
        }
    }

    pub fn charged(self, charge: f64) -> Self {
        Self { charge, ..self }
    }
}
