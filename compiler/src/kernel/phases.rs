//! Kernels that follow one another within each row, and so can run as the *phases* of one.
//!
//! A softmax folds a row, and then maps it with that total. Run band by band, the phases find the rows
//! of their operands in the cache or in a workgroup's memory, and what only they read is never stored whole.

use serde::{Deserialize, Serialize};

use crate::ir::Type;

/// The data flow among kernels that run as phases.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Phases {
    /// In the order in which they run.
    pub phases: Vec<Phase>,
    /// The type of each [`Link::Input`].
    pub inputs: Vec<Type>,
    /// The type of each [`Link::Output`].
    pub outputs: Vec<Type>,
    /// The type of each [`Link::Scratch`].
    pub scratch: Vec<Type>,
}

/// The operands of one kernel.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Phase {
    /// Its first inputs. Any others are empty.
    pub inputs: Vec<Link>,
    /// Its first outputs. It stores to no other.
    pub outputs: Vec<Link>,
}

/// A column that phases read or write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Link {
    /// It comes from elsewhere.
    Input(usize),
    /// A phase writes it, and it is stored whole. Later phases may read it too.
    Output(usize),
    /// A phase writes it, and only a band of it exists at a time.
    Scratch(usize),
}

impl Phases {
    /// The type of the elements of a column.
    pub fn ty(&self, link: Link) -> Type {
        match link {
            Link::Input(k) => self.inputs[k],
            Link::Output(k) => self.outputs[k],
            Link::Scratch(k) => self.scratch[k],
        }
    }

    /// The number of phases that read a column.
    pub fn readers(&self, link: Link) -> usize {
        self.phases.iter().filter(|phase| phase.inputs.contains(&link)).count()
    }
}
