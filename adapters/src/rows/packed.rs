//! A sampled cell of any kind, in eight bytes.

use crate::label_key;

/// Stands for a missing time among microseconds since 1970.
pub const NO_TIME: i64 = i64::MIN;

/// The bits of a number, the key of a label or the microseconds of a time. Its column says which.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Packed(u64);

impl Packed {
    /// No key is this large, and as a number it is -0.0, which is packed as 0.0.
    pub const NULL: Self = Self(NO_TIME as u64);

    pub fn number(number: f64) -> Self {
        match number.is_nan() {
            true => Self::NULL,
            false => Self((number + 0.0).to_bits()),
        }
    }

    pub fn label(label: &[u8]) -> Self {
        Self(label_key(label))
    }

    pub fn time(microseconds: i64) -> Self {
        Self(microseconds as u64)
    }

    pub fn to_number(self) -> f64 {
        match self {
            Self::NULL => f64::NAN,
            Self(bits) => f64::from_bits(bits),
        }
    }

    pub fn to_key(self) -> Option<u64> {
        (self != Self::NULL).then_some(self.0)
    }

    pub fn to_time(self) -> i64 {
        self.0 as i64
    }
}
