//! Finds the arrays that the bodies of a loop or a branch compute for themselves.

use std::sync::Arc;

use accfuse_compiler::graph::Flow;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::acc::lazy::{Lazy, Operation};

/// The most operations in a map of plain data that is not worth storing for a body.
const TRIVIAL_SIZE: usize = 8;

/// The arrays that bodies compute again, so that they fuse there: those that are trivial, and the
/// element-wise ones whose elements only one branch needs. `order` has each node after its
/// dependencies, and says which are computed here.
pub(super) fn sunk(order: &[(&Arc<Lazy>, bool)], results: &[Arc<Lazy>]) -> FxHashSet<*const Lazy> {
    if !order.iter().any(|(lazy, _)| matches!(lazy.operation, Operation::Control(_))) {
        return FxHashSet::default();
    }
    let mut sunk = trivial(order);
    // For each array whose elements are needed, the one branch that needs them, if that is all.
    let mut users: FxHashMap<_, Option<*const Lazy>> =
        results.iter().map(|result| (Arc::as_ptr(result), None)).collect();
    for &(lazy, _) in order.iter().rev().filter(|(_, is_computed)| *is_computed) {
        let user = match (&lazy.operation, users.get(&Arc::as_ptr(lazy))) {
            (Operation::Extent(_) | Operation::Count(_), _) => continue,
            (Operation::Control(bodies), _) if bodies.flow != Flow::Loop => Some(Arc::as_ptr(lazy)),
            _ if !is_view(lazy) && !is_map(lazy) => None,
            (_, None) => continue,
            (_, Some(&user)) => user.inspect(|_| _ = sunk.insert(Arc::as_ptr(lazy))),
        };
        for dependency in lazy.dependencies() {
            let known = users.entry(Arc::as_ptr(dependency)).or_insert(user);
            *known = known.filter(|_| *known == user);
        }
    }
    sunk
}

fn is_view(lazy: &Lazy) -> bool {
    use Operation::*;
    matches!(lazy.operation, Zip | Project(_) | Reshape | Require(_)) && lazy.rank > 0
}

fn is_map(lazy: &Lazy) -> bool {
    matches!(lazy.operation, Operation::Tabulate(_) | Operation::Map(_)) && lazy.rank > 0
}

/// Such as a constant array, or a cast of an argument.
fn trivial(order: &[(&Arc<Lazy>, bool)]) -> FxHashSet<*const Lazy> {
    let (mut stored, mut trivial) = (FxHashSet::default(), FxHashSet::default());
    for &(lazy, is_computed) in order {
        let is_small = || lazy.closures().all(|closure| closure.func.cost() <= TRIVIAL_SIZE);
        let are_all = |sets: &[&FxHashSet<*const Lazy>]| {
            lazy.dependencies()
                .all(|array| array.rank == 0 || sets.iter().any(|set| set.contains(&Arc::as_ptr(array))))
        };
        if !is_computed || matches!(lazy.operation, Operation::Parameter { .. } | Operation::Data { .. }) {
            stored.insert(Arc::as_ptr(lazy));
        } else if is_map(lazy) && is_small() && are_all(&[&stored])
            || is_view(lazy) && are_all(&[&stored, &trivial])
        {
            trivial.insert(Arc::as_ptr(lazy));
        }
    }
    trivial
}
