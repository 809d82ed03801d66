//! The conditions that a program can require of its extents, and the error for each.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// What a [`Require`](super::Node::Require) wants.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rule {
    /// Two equal shapes.
    SameShape,
    /// Two shapes with equally many elements.
    SameCount,
    /// A first shape with no empty row. The second is unused.
    NoEmptyRow,
    /// A first extent that is not 0, or else an error of this kind. Its message has a `{}` for each
    /// number in the second shape.
    Holds(ErrorKind, Arc<str>),
}

impl Rule {
    /// Applies the rule to extents whose products are known not to overflow.
    #[inline]
    pub fn check(&self, left: &[u64], right: &[u64]) -> Result<()> {
        let count = |extents: &[u64]| extents.iter().product::<u64>();
        let (kind, message) = match self {
            Rule::SameShape if left != right => {
                (ErrorKind::ShapeMismatch, format!("the shapes {left:?} and {right:?} must be equal"))
            }
            Rule::SameCount if count(left) != count(right) => (
                ErrorKind::ShapeMismatch,
                format!(
                    "cannot reshape {left:?}, of {} elements, to {right:?}, of {}",
                    count(left),
                    count(right)
                ),
            ),
            Rule::NoEmptyRow if matches!(left, [rows @ .., 0] if count(rows) > 0) => (
                ErrorKind::InvalidSize,
                format!("a fold with no seed needs an element in each row, but the shape is {left:?}"),
            ),
            Rule::Holds(kind, message) if left == [0] => (
                *kind,
                right.iter().fold(message.to_string(), |message, number| {
                    message.replacen("{}", &number.to_string(), 1)
                }),
            ),
            _ => return Ok(()),
        };
        Err(Error::new(kind, message))
    }
}
