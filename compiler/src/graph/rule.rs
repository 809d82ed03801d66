//! What a program may ask of its extents, and the errors where they are otherwise.

use crate::{Error, ErrorKind, Result};

/// What a [`Require`](super::Node::Require) wants.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rule {
    /// Two equal shapes.
    SameShape,
    /// Two shapes with equally many elements.
    SameCount,
    /// A first shape with no empty row. The second is unused.
    NoEmptyRow,
    /// A first extent that is not 0. The second shape has the numbers that the message shows.
    Holds(&'static Condition),
}

/// Something that an array operation asks of its arguments.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    /// The kind of the error.
    pub kind: ErrorKind,
    /// Its message, with a `{}` for each number.
    pub message: &'static str,
}

impl Rule {
    /// Applies the rule to extents whose products are known not to overflow.
    #[inline]
    pub fn check(self, left: &[u64], right: &[u64]) -> Result<()> {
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
            Rule::Holds(&Condition { kind, message }) if left == [0] => (
                kind,
                right.iter().fold(message.into(), |message: String, number| {
                    message.replacen("{}", &number.to_string(), 1)
                }),
            ),
            _ => return Ok(()),
        };
        Err(Error::new(kind, message))
    }
}
