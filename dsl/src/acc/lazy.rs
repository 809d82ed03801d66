//! The untyped nodes behind [`Acc`](super::Acc). They share their inputs, and so form a DAG.

use std::ops::Range;
use std::sync::Arc;

use accfuse_compiler::graph::{Collisions, Flow, Lifetime, Rule};
use accfuse_compiler::ir::Type;
use accfuse_compiler::laws::Laws;
use accfuse_compiler::transform::Transform;
use accfuse_compiler::{Error, Location};
use smallvec::SmallVec;

use super::scope::Scope;
use crate::elem::Columns;
use crate::exp::trace::Closure;
use crate::shape::Extents;

/// An array operation that has not run.
pub struct Lazy {
    pub(crate) name: &'static str,
    pub(crate) location: Location,
    /// The identity of the loop or branch whose closure built it, or 0.
    pub(crate) scope: u64,
    /// A bit for the depth of each closure on whose variables it depends.
    variables: u32,
    /// A bit for each axis that `insert_axis` has made, and that the operators stretch.
    pub(crate) inserted: u8,
    /// Whether it is a derivative, or was built inside a function that is differentiated.
    pub(crate) has_derivatives: bool,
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
    /// A variable of the closure at this depth, as the array operations inside that see it.
    Variable(usize),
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
    /// The input, for an operation whose function is asserted to obey these laws.
    Assume(Laws),
    Fold {
        combine: Closure,
        seed: Option<Closure>,
        laws: Laws,
    },
    Scan(Closure, Laws),
    /// The columns of the results of the steps, and then those of the last states.
    Recurrence {
        step: Closure,
        init: Closure,
    },
    /// The last states of the input, which is a recurrence. They are its columns from this one on.
    States(usize),
    /// Each row of the input in the order of this key.
    Sort(Closure),
    /// The inputs are the positions with their values, and the vector that they update.
    Scatter(Option<Closure>, Collisions),
    /// The values of the input, split by their keys.
    Split,
    /// A loop or a branch. Like the next four, it is no array, and its results are read by `Result`. Its
    /// inputs are the arrays that its bodies are given, and then all others that they use.
    Control(Box<Bodies>),
    /// A function that is applied to each row of the arrays that it is given.
    Mapped(Box<Function>),
    /// A function that is applied to each shard of its first input, and gives one vector.
    Parts(Box<Function>),
    /// A function of which only the shapes of the results are wanted. Each shape is a scalar with a field for
    /// each extent.
    Shapes(Box<Function>),
    /// A function that is differentiated. Among the inputs, the tangents or cotangents follow the arrays that
    /// it is given.
    Derivative(Box<Function>, Mode),
    /// One result of the input, which is one of the five above.
    Result(usize),
    /// `fft_q15` of the one input, or `bfly4` of the first with a table, a number of samples and a stride.
    Radix4,
    /// An FFT of the first input. If it changes the length of the rows, a second input has the new length.
    Transform(Transform),
    /// The first input, if the rule holds of the second and the rest, which are extents.
    Require(Rule),
    Compute(Lifetime),
}

/// What is wanted of a function that is differentiated.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    /// Its results.
    Values,
    /// The cotangents of its arguments.
    Reverse,
    /// Its results, and then their tangents.
    Forward,
}

/// The bodies of a loop or a branch.
pub(crate) struct Bodies {
    pub flow: Flow,
    pub identity: u64,
    /// The number of arrays in the state of a loop, or 1 for the test of a branch.
    pub given: usize,
    pub results: [Vec<Arc<Lazy>>; 2],
}

/// A function whose parameters are the first `given` inputs of its node.
pub(crate) struct Function {
    pub identity: u64,
    pub given: usize,
    pub results: Vec<Arc<Lazy>>,
}

impl Lazy {
    pub(crate) fn new(
        name: &'static str,
        caller: Location,
        operation: Operation,
        inputs: impl IntoIterator<Item = Arc<Lazy>>,
    ) -> Arc<Self> {
        let (scope, location) = Scope::of(caller);
        let mut this = Self {
            name,
            location,
            scope,
            variables: 0,
            inserted: 0,
            has_derivatives: Scope::is_differentiating() || matches!(operation, Operation::Derivative(..)),
            operation,
            inputs: inputs.into_iter().collect(),
        };
        this.variables = match this.operation {
            Operation::Variable(depth) => 1 << depth,
            _ => this.dependencies().fold(0, |all, dependency| all | dependency.variables),
        };
        this.inserted = match this.operation {
            Operation::Zip => this.inputs.iter().fold(u8::MAX, |all, input| all & input.inserted),
            Operation::Map(_)
            | Operation::Project(_)
            | Operation::Assume(_)
            | Operation::Compute(_)
            | Operation::Fold { .. } => this.inputs[0].inserted,
            _ => 0,
        };
        Arc::new(this)
    }

    /// Whether it depends on a variable of the closure at this depth.
    pub(crate) fn uses_variables_at(&self, depth: usize) -> bool {
        self.variables >> depth & 1 == 1
    }

    pub(crate) fn closures(&self) -> impl Iterator<Item = &Closure> {
        let (first, second) = match &self.operation {
            Operation::Tabulate(closure) | Operation::Map(closure) | Operation::Scan(closure, _) => {
                (Some(closure), None)
            }
            Operation::Fold { combine, seed, .. } => (Some(combine), seed.as_ref()),
            Operation::Recurrence { step, init } => (Some(step), Some(init)),
            Operation::Sort(key) => (Some(key), None),
            Operation::Scatter(combine, _) => (combine.as_ref(), None),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    /// Its inputs, and the arrays from outside its closures that those read.
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = &Arc<Lazy>> {
        self.inputs.iter().chain(self.closures().flat_map(|closure| {
            let reads = closure.reads.iter().map(|read| &read.0).filter(|_| closure.nest.is_none());
            reads.chain(closure.nest.iter().flat_map(|nest| &nest.outside))
        }))
    }

    /// Moves its dependencies to `orphans`, so that dropping it drops no other node.
    fn release(&mut self, orphans: &mut Vec<Arc<Lazy>>) {
        orphans.extend(self.dependencies().cloned());
        match &mut self.operation {
            Operation::Control(bodies) => orphans.extend(bodies.results.iter_mut().flat_map(std::mem::take)),
            Operation::Mapped(function)
            | Operation::Parts(function)
            | Operation::Shapes(function)
            | Operation::Derivative(function, _) => orphans.append(&mut function.results),
            _ => {}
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
