//! Array operations inside a closure that use its variables.
//!
//! Each such variable becomes a scalar, and every array knows which closures' variables it depends on. When the
//! graph is flattened, those arrays are lifted over the elements of the closure, as `vmap` lifts a function.

use std::sync::Arc;

use accfuse_compiler::Location;
use accfuse_compiler::ir::Value;
use rustc_hash::FxHashSet;

use super::lazy::{Lazy, Operation};

/// What a closure knows of the array operations that use its variables.
pub(crate) struct Nest {
    /// The number of closures around it.
    pub depth: usize,
    /// Each value of its function that they use, with the scalar that stands for it.
    pub variables: Vec<(Value, Arc<Lazy>)>,
    /// The arrays that it or those operations read, and that depend on none of its variables.
    pub outside: Vec<Arc<Lazy>>,
}

impl Nest {
    pub const MOST_DEPTH: usize = u32::BITS as usize;

    /// A scalar for a variable of the closure at this depth, unless that is too deep.
    pub fn variable(depth: usize, location: Location) -> Option<Arc<Lazy>> {
        (depth < Self::MOST_DEPTH).then(|| Lazy::new("variable", location, Operation::Variable(depth), []))
    }

    /// The nest of a closure that reads these arrays, or `None` if no array operation used its variables.
    pub fn of(
        depth: usize,
        variables: Vec<(Value, Arc<Lazy>)>,
        reads: &[(Arc<Lazy>, usize)],
    ) -> Option<Box<Self>> {
        (!variables.is_empty()).then(|| {
            let outside = frontier(reads.iter().map(|read| &read.0), |array| array.uses_variables_at(depth));
            Box::new(Self { depth, variables, outside })
        })
    }
}

/// Walks from `results` through the nodes that are inside, and gives the first nodes that it meets outside.
pub(super) fn frontier<'a>(
    results: impl IntoIterator<Item = &'a Arc<Lazy>>,
    is_inside: impl Fn(&Lazy) -> bool,
) -> Vec<Arc<Lazy>> {
    let (mut stack, mut seen, mut found) = (Vec::from_iter(results), FxHashSet::default(), Vec::new());
    while let Some(lazy) = stack.pop() {
        match seen.insert(Arc::as_ptr(lazy)) {
            true if is_inside(lazy) => stack.extend(lazy.dependencies()),
            true => found.push(lazy.clone()),
            false => {}
        }
    }
    found
}
