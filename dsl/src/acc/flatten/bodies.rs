//! Flattens a loop or a branch. What its bodies use from outside becomes their last parameters.

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::graph::{Body, Column, Control, Flow, Node, View};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Flattener;
use crate::acc::lazy::{Bodies, Lazy, Operation};

/// The graph around a body, and what the bodies have taken from it so far.
pub(super) struct Outside<'f> {
    graph: &'f Flattener,
    /// The columns that are passed, each with its parameter.
    operands: Vec<(Column, Node)>,
    /// The parameter of each that is not part of the state, as a scalar or as a column.
    captured: IndexMap<(Column, bool), Node, FxBuildHasher>,
    words: u32,
    inputs: u32,
}

impl Outside<'_> {
    /// The view of an array that the body is given, and does not compute.
    pub fn view(&self, lazy: &Arc<Lazy>) -> Option<&View> {
        self.graph.views.get(&Arc::as_ptr(lazy)).filter(|_| !self.graph.sunk.contains(&Arc::as_ptr(lazy)))
    }

    fn pass(&mut self, column: Column, is_scalar: bool) -> Node {
        let ty = self.graph.builder.graph().ty(column);
        let node = if is_scalar {
            Node::Scalar { ty, word: self.words }
        } else {
            Node::Input { ty, index: self.inputs }
        };
        (self.words, self.inputs) =
            (self.words + ty.words() as u32 * u32::from(is_scalar), self.inputs + u32::from(!is_scalar));
        self.operands.push((column, node.clone()));
        node
    }

    /// An array from outside, as a body sees it.
    pub fn capture(&mut self, view: &View, body: &mut Flattener) -> View {
        rename(view, |column, is_scalar| {
            if !self.captured.contains_key(&(column, is_scalar)) {
                let node = self.pass(column, is_scalar);
                self.captured.insert((column, is_scalar), node);
            }
            body.add(self.captured[&(column, is_scalar)].clone()).column(0)
        })
    }
}

/// A view with another column for each of its own. `other` is told whether that is a single value.
fn rename(view: &View, mut other: impl FnMut(Column, bool) -> Column) -> View {
    let shape = view.shape.iter().map(|&extent| other(extent, true)).collect();
    View { shape, columns: view.columns.iter().map(|&column| other(column, view.shape.is_empty())).collect() }
}

/// All the single values of some arrays for a shape, and all their other columns.
fn joined(views: &[View]) -> View {
    let mut all = View { shape: Default::default(), columns: Default::default() };
    for view in views {
        all.shape.extend_from_slice(&view.shape);
        if view.shape.is_empty() { &mut all.shape } else { &mut all.columns }
            .extend_from_slice(&view.columns);
    }
    all
}

impl Flattener {
    /// The view of each result.
    pub(super) fn control(
        &mut self,
        given: &[Arc<Lazy>],
        Bodies { flow, identity, results, .. }: &Bodies,
    ) -> Result<Vec<View>> {
        let mut outside =
            Outside { graph: self, operands: Vec::new(), captured: IndexMap::default(), words: 0, inputs: 0 };
        let mut bodies =
            [(); 2].map(|()| Flattener { identity: *identity, ..Flattener::new(self.origin.location) });
        for array in given {
            // Both bodies get the same parameters in the same order, and so under the same names.
            let view = rename(&self.view(array), |column, is_scalar| {
                let parameter = outside.pass(column, is_scalar);
                bodies.each_mut().map(|body| body.add(parameter.clone()).column(0))[0]
            });
            bodies.iter_mut().for_each(|body| body.parameters.push(view.clone()));
        }
        let first = bodies[0].add_all(&results[0], Some(&mut outside))?;
        let second = bodies[1].add_all(&results[1], Some(&mut outside))?;
        let mut outputs = [joined(&first), joined(&second)].into_iter();
        let (scalar_count, operands) = (joined(&second).shape.len(), outside.operands);
        let bodies = bodies.map(|mut body| {
            operands.iter().for_each(|(_, parameter)| _ = body.add(parameter.clone()));
            Body(Arc::new(body.builder.finish(outputs.next().into_iter().collect())))
        });
        let of_kind = |is_scalar: bool| {
            let is_wanted = |operand: &&(Column, Node)| matches!(operand.1, Node::Scalar { .. }) == is_scalar;
            operands.iter().filter(is_wanted).map(|operand| operand.0).collect()
        };
        let control = Control { flow: *flow, scalars: of_kind(true), columns: of_kind(false), bodies };
        let (id, mut next) = (self.add(Node::Control(control.into())), [scalar_count, 0]);
        let mut result = |_, is_scalar: bool| {
            next[usize::from(is_scalar)] += 1;
            id.column(next[usize::from(is_scalar)] - 1)
        };
        Ok(second.iter().map(|view| rename(view, &mut result)).collect())
    }
}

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
