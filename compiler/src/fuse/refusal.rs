//! Why an array passes through memory on its way from one kernel to another.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why an operation was not fused into those that read it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    /// The program says `compute`.
    Requested,
    /// A loop or a branch over arrays reads it.
    Controlled,
    /// An update writes to it.
    Updated,
    /// It reads an array that an update overwrites before its readers run.
    Overwritten,
    /// It is stored anyway, and no reader can store it in passing.
    Returned,
    /// The host waits for it.
    ReadBack,
    /// It would be computed several times, at this cost each, where the most is the second number.
    Repeated(usize, usize),
    /// It is read by a window or a gather, and has edges or more loads than its stored elements would.
    Gathered,
    /// It is read by index, and has a user's loop or deep branches.
    Branching,
    /// Reads by index would nest deeper than this.
    Deep(u8),
    /// The kernel would have more operations than this.
    Size(usize),
    /// The kernel would touch more columns than this.
    Columns(usize),
    /// It is a fold.
    Total,
    /// It is a scan, a recurrence, an update, a sort or the like.
    OwnPasses,
    /// It is a transform, with several readers or one at other positions.
    Scattered,
    /// It is a transform, whose one reader cannot join its last pass.
    Occupied,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Requested => write!(f, "`compute` asks for it to be stored"),
            Self::Controlled => write!(f, "a loop or a branch over arrays reads it"),
            Self::Updated => write!(f, "an update writes to it in place"),
            Self::Overwritten => write!(f, "it reads an array that is then updated in place"),
            Self::Returned => write!(f, "it is stored anyway, so later kernels load it"),
            Self::ReadBack => write!(f, "the host needs a value before the kernels that read it can start"),
            Self::Repeated(cost, most) => write!(
                f,
                "each element would be computed more than once, and costs about {cost} operations where {most} are allowed"
            ),
            Self::Gathered => write!(f, "a window or a gather reads it, which costs less once it is stored"),
            Self::Branching => {
                write!(f, "it is read by index, and has a `while_loop` or deeply nested branches")
            }
            Self::Deep(most) => write!(f, "reads by index would nest more than {most} deep"),
            Self::Size(most) => write!(f, "the kernel would have more than {most} operations"),
            Self::Columns(most) => {
                write!(f, "the kernel would touch more than the {most} arrays that the device allows")
            }
            Self::Total => write!(f, "a fold must end before its total is read"),
            Self::OwnPasses => write!(f, "it writes its result in passes of its own"),
            Self::Scattered => {
                write!(f, "a transform hands its result only to one kernel that reads it in place")
            }
            Self::Occupied => write!(f, "its reader folds, takes whole rows, or already follows a transform"),
        }
    }
}
