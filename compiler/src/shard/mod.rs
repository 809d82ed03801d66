//! Sharding: turns a traced graph into one program that every process of a cluster runs on its own rows.
//!
//! Every array is sharded on its first axis, and single values are replicated. Each node has a rule that
//! writes its local part, and the *collectives* that bring in what other processes hold. The result is cut
//! into *stages* between the collectives. A stage is an ordinary graph, so any backend fuses and runs it.
//!
//! - `transforms` and `transposes` first rewrite the graph so that it needs less communication.
//! - `sharder` has the state of the pass, and `layout` says which rows are where.
//! - `maps`, `folds`, `moves` and `control` have the rules, which write the `local` graph.
//! - `indices` says what the reads of a closure depend on. `windows` and `gathers` bring in their elements,
//!   `reach` finds a window at run time, and `reads` rewrites the closure to use them.
//! - `schedule` assigns the nodes to stages, and `stages` makes the steps of the program.

mod control;
mod folds;
mod gathers;
mod indices;
mod layout;
mod local;
mod maps;
mod moves;
mod reach;
mod reads;
mod schedule;
mod sharder;
mod stages;
mod transforms;
mod transposes;
mod windows;

use std::ops::Range;
use std::sync::Arc;

pub use reach::Reach;

use crate::graph::{Flow, Graph, Origin, Signature};
use crate::ir::Type;
use crate::{Line, Name, Result};

/// Numbers a value that a process keeps from one step to a later one.
pub type Slot = usize;

/// The operands or the results of a step or of a program.
#[derive(Debug, Clone, Default)]
pub struct Values {
    /// Single values, as words on the host.
    pub scalars: Vec<Slot>,
    /// The local parts of columns.
    pub columns: Vec<Slot>,
}

/// A program for every process. The last scalars of its parameters and of its results are two for each
/// column: the first row that this process holds, and the number of its rows.
pub struct Sharded {
    /// The type of each slot. The first has the number of the process.
    pub types: Vec<Type>,
    /// Those of the graph.
    pub parameters: Values,
    /// What to do.
    pub steps: Vec<Step>,
    /// The extents and single values of the graph's results, and then their other columns.
    pub results: Values,
}

/// One step of a [`Sharded`] program.
pub struct Step {
    /// What it does.
    pub action: Action,
    /// What it takes.
    pub operands: Values,
    /// What it gives.
    pub results: Values,
    /// The columns among its operands that no later step needs.
    pub released: Vec<Slot>,
    /// The operation that it is for.
    pub operation: (Name, Line),
}

/// What a [`Step`] does. Wherever a range is passed, it is a start and a length.
pub enum Action {
    /// Runs a graph on this process. It has one output, whose shape lists the scalar results.
    Stage(Graph, Signature),
    /// Finds on this process the windows that a closure reads.
    Reach(Arc<Reach>),
    /// Takes a count. Gives the sum of those of the earlier processes, and that of all.
    Offsets,
    /// Takes a range. Gives the range of the process that is this many places further on, in a ring.
    Neighbour(u64),
    /// Takes a shape, the range of rows that this process holds, and a range along each axis. Gives that
    /// block of each column. The range of rows may wrap from the last row to the first.
    Fetch(Purpose),
    /// Takes the first key that this process owns, a column of unsigned keys, and other columns. Sends each
    /// element to the last process whose first key is not greater than its own. Gives the number that arrive,
    /// and the other columns of those, in the order of their senders.
    Route,
    /// Takes the range of positions that this process holds, a column of positions, and other columns. Gives
    /// the element of each of those at each position, and any value for a position that nobody holds.
    Gather,
    /// A loop or a branch. Its operands and its results are laid out as those of its bodies are.
    Control(Flow, Box<[Sharded; 2]>),
}

/// Why a block is [fetched](Action::Fetch).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// An array must be partitioned as another is.
    Alignment,
    /// The rows beside those of this process are read.
    Halo,
    /// Some other part is read.
    Window,
    /// It has something small from each process, such as a partial total.
    Summary,
    /// No rule can keep the array sharded, so every process gets all of it.
    Whole,
}

/// Shards `graph` among `processes`. `is_whole` says for each input whether every process has all of it.
pub fn shard(graph: &Graph, signature: &Signature, is_whole: &[bool], processes: u64) -> Result<Sharded> {
    let origin = graph.origins.values().next().cloned();
    let origin =
        origin.unwrap_or(Origin { name: "argument", location: Line::here(), sites: Default::default() });
    sharder::shard(graph, (signature, is_whole), processes, &origin, &|outputs| outputs.to_vec())
}

/// The rows of a process under the default partition, in which shards differ by at most one row.
pub fn even_share(rows: u64, process: u64, processes: u64) -> Range<u64> {
    let start = |process: u64| rows / processes * process + process.min(rows % processes);
    start(process)..start(process + 1)
}
