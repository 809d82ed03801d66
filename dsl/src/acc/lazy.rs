//! The untyped nodes behind [`Acc`](super::Acc). They share their inputs, and so form a DAG.

use std::ops::Range;
use std::sync::Arc;

use accfuse_compiler::graph::{Flow, Lifetime, Rule};
use accfuse_compiler::ir::Type;
use accfuse_compiler::transform::Transform;
use accfuse_compiler::{Error, Location};
use smallvec::SmallVec;

use super::control::Scope;
use crate::elem::Columns;
use crate::exp::trace::Closure;
use crate::shape::Extents;

/// An array operation that has not run.
pub struct Lazy {
    pub(crate) name: &'static str,
    pub(crate) location: Location,
    /// The identity of the loop or branch whose closure built it, or 0.
    pub(crate) scope: u64,
    pub(crate) operation: Operation,
    pub(crate) inputs: SmallVec<[Arc<Lazy>; 2]>,
}

pub(crate) enum Operation {
    /// What a mistake in a closure gave.
    Invalid(Error),
    /// This argument of the `run1` function with this identity, or this part of the state of that loop.
    Parameter {
        function: u64,
        index: usize,
    },
    /// A snapshot of an array.
    Data {
        extents: Extents,
        columns: Columns,
        types: Vec<Type>,
    },
    /// A scalar from the host, which is passed like an argument so that it is in no cache key.
    Host {
        words: Vec<u64>,
        types: Vec<Type>,
    },
    /// The extent of one axis of the input.
    Extent(usize),
    /// The product of this many of the input's first extents.
    Count(usize),
    /// The inputs are the extents.
    Tabulate(Closure),
    Map(Closure),
    /// The columns of all inputs, which must have one shape.
    Zip,
    /// Some of the input's columns.
    Project(Range<usize>),
    /// The first input, with the others as its extents.
    Reshape,
    Fold {
        combine: Closure,
        seed: Option<Closure>,
    },
    Scan(Closure),
    /// The input in the order of this key.
    Sort(Closure),
    /// The inputs are the positions with their values, and the vector that they update.
    Scatter(Option<Closure>),
    /// The values of the input, split by their keys.
    Split,
    /// It is no array. The inputs are those that its bodies are given, and then all else that they use.
    Control(Box<Bodies>),
    /// This result of the input, which is a control.
    Result(usize),
    /// `fft_q15` of the one input, or `bfly4` of the first with a table, a number of samples and a stride.
    Radix4,
    /// Of the first input. A second is the length of the rows that it gives, where that changes.
    Transform(Transform),
    /// The first input, if the rule holds of the second and the rest, which are extents.
    Require(Rule),
    Compute(Lifetime),
}

/// The bodies of a loop or a branch.
pub(crate) struct Bodies {
    pub flow: Flow,
    pub identity: u64,
    /// The number of arrays in the state of a loop, or 1 for the test of a branch.
    pub given: usize,
    pub results: [Vec<Arc<Lazy>>; 2],
}

impl Lazy {
    pub(crate) fn new(
        name: &'static str,
        caller: Location,
        operation: Operation,
        inputs: impl IntoIterator<Item = Arc<Lazy>>,
    ) -> Arc<Self> {
        let (scope, location) = Scope::of(caller);
        Arc::new(Self { name, location, scope, operation, inputs: inputs.into_iter().collect() })
    }

    pub(crate) fn closures(&self) -> impl Iterator<Item = &Closure> {
        let (first, second) = match &self.operation {
            Operation::Tabulate(closure) | Operation::Map(closure) | Operation::Scan(closure) => {
                (Some(closure), None)
            }
            Operation::Fold { combine, seed } => (Some(combine), seed.as_ref()),
            Operation::Sort(key) => (Some(key), None),
            Operation::Scatter(combine) => (combine.as_ref(), None),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    /// Its inputs, and the arrays that its closures read.
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = &Arc<Lazy>> {
        self.inputs.iter().chain(self.closures().flat_map(|closure| &closure.reads).map(|(array, _)| array))
    }

    /// Moves its dependencies to `orphans`, so that dropping it drops no other node.
    fn release(&mut self, orphans: &mut Vec<Arc<Lazy>>) {
        orphans.extend(self.dependencies().cloned());
        if let Operation::Control(bodies) = &mut self.operation {
            orphans.extend(bodies.results.iter_mut().flat_map(std::mem::take));
        }
        self.inputs.clear();
        self.operation = Operation::Zip;
    }
}

/// A graph may be far deeper than the stack, so it is taken apart in a loop.
impl Drop for Lazy {
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        self.release(&mut orphans);
        while let Some(orphan) = orphans.pop() {
            if let Some(mut unshared) = Arc::into_inner(orphan) {
                unshared.release(&mut orphans);
            }
        }
    }
}
