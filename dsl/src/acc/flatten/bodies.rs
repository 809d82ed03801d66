//! Flattens a loop or a branch. What its bodies use from outside becomes their last parameters.

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::graph::{Body, Column, Control, Node, View};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::Flattener;
use crate::acc::lazy::{Bodies, Lazy};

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
