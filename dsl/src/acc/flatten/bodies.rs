//! Flattens a loop, a branch or a function of rows. What its bodies use from outside becomes their last parameters.

use std::sync::Arc;

use accfuse_compiler::autodiff::Linearization;
use accfuse_compiler::batch::{Batch, lift};
use accfuse_compiler::graph::{Border, Node, Operands, Rule, Shape, Subgraph, View, prune};
use accfuse_compiler::{Error, ErrorKind, Result};

use super::Flattener;
use crate::acc::lazy::{Bodies, Function, Lazy, Mode};

/// The graph around a body, and what the bodies have taken from it so far.
pub(super) struct Outside<'f> {
    graph: &'f Flattener,
    operands: Operands,
}

impl<'f> Outside<'f> {
    /// The view of an array that the body is given, and does not compute.
    pub fn view(&self, lazy: &Arc<Lazy>) -> Option<&'f View> {
        self.graph.views.get(&Arc::as_ptr(lazy))
    }

    /// An array from outside, as a body sees it.
    pub fn capture(&mut self, view: &View, body: &mut Flattener) -> View {
        view.renamed(&mut |column, is_scalar| {
            body.add(self.operands.capture(self.graph.builder.graph(), column, is_scalar)).column(0)
        })
    }
}

impl Flattener {
    /// The graph of a function that takes these arrays, and its parameters for their columns.
    pub(super) fn subgraph(&self, given: &[View], function: &Function) -> Result<(Subgraph, Vec<Node>)> {
        let mut outside = Outside { graph: self, operands: Operands::default() };
        let (mut body, mut parameters) =
            (Self { has_parts: false, ..self.body(function.identity) }, Vec::new());
        for View { shape, columns } in given {
            let shape = outside.capture(&View { shape: shape.clone(), ..View::default() }, &mut body).shape;
            let columns = columns.iter().map(|&column| {
                let parameter = parameters.push_mut(outside.operands.pass(
                    self.builder.graph(),
                    column,
                    shape.is_empty(),
                ));
                body.add(parameter.clone()).column(0)
            });
            let columns = columns.collect();
            body.parameters.push(View { shape, columns });
        }
        let results = body.add_all(&function.results, Some(&mut outside))?;
        let mut subgraph = outside.operands.into_subgraph(body.builder, results);
        // Remove the operands that a derivative does not use. They could make its sizes seem to differ
        // between rows.
        if self.has_derivatives() {
            subgraph.graph = prune(&subgraph.graph);
        }
        Ok((subgraph, parameters))
    }

    /// The results or the derivatives of a differentiated function, as `mode` says.
    pub(super) fn derivative(
        &mut self,
        inputs: &[Arc<Lazy>],
        function: &Function,
        mode: Mode,
    ) -> Result<Vec<View>> {
        let inputs = Vec::from_iter(inputs.iter().map(|array| self.view(array)));
        let (arguments, seeds) = inputs.split_at(function.given);
        let (subgraph, parameters) = self.subgraph(arguments, function)?;
        let linearized =
            Linearization::new(&subgraph, (arguments, &parameters), self.shared.memory_budget, &self.origin)?;
        Ok(match mode {
            Mode::Values => linearized.values(&mut self.builder),
            Mode::Reverse => linearized.pullback(&mut self.builder, seeds),
            Mode::Forward => linearized.pushforward(&mut self.builder, seeds)?,
        })
    }

    /// The results of a function for each row of some arrays, which have equally many.
    pub(super) fn mapped(&mut self, given: &[Arc<Lazy>], function: &Function) -> Result<Vec<View>> {
        let mut rows = Vec::from_iter(given.iter().map(|array| self.view(array)));
        let counts = Vec::from_iter(rows.iter_mut().map(|row| Shape::from_elem(row.shape.remove(0), 1)));
        counts[1..].iter().for_each(|count| self.require(Rule::SameShape, &counts[0], count));
        let (subgraph, mapped) = self.subgraph(&rows, function)?;
        lift(
            &mut self.builder,
            &subgraph,
            &mapped,
            &Batch { shape: counts[0].clone(), mask: None },
            &self.origin,
        )
    }

    /// The result of a function that each process applies to its own shard of an array.
    pub(super) fn parts(&mut self, whole: View, function: &Function) -> Result<Vec<View>> {
        let part = self.across(whole, Border::Entry);
        let result = self.subgraph(&[part], function)?.0.inline(&mut self.builder).remove(0);
        Ok(vec![self.across(result, Border::Exit)])
    }

    /// Marks where an array enters or leaves such a function, for the sharding pass.
    fn across(&mut self, mut array: View, border: Border) -> View {
        if self.has_parts {
            array.columns = self.builder.add_columns(Node::Part(array.clone(), border), &self.origin).into();
            array.shape[0] = array.columns.remove(0);
        }
        array
    }

    /// The shapes that a function would give.
    pub(super) fn shapes(&mut self, given: &[Arc<Lazy>], function: &Function) -> Result<Vec<View>> {
        let (subgraph, _) =
            self.subgraph(&Vec::from_iter(given.iter().map(|array| self.view(array))), function)?;
        let message = "the shape of what a step gives depends on the elements of an array, so the steps cannot be stacked: \
            keep rows of unequal lengths in one vector with `Segments`";
        let shapes = subgraph
            .shapes(&mut self.builder)
            .ok_or_else(|| Error::new(ErrorKind::InvalidProgram, message).at(self.origin.location))?;
        Ok(shapes.into_iter().map(|columns| View { columns, ..View::default() }).collect())
    }

    /// The view of each result.
    pub(super) fn control(
        &mut self,
        given: &[Arc<Lazy>],
        Bodies { flow, identity, results, .. }: &Bodies,
    ) -> Result<Vec<View>> {
        let mut outside = Outside { graph: self, operands: Operands::default() };
        let mut bodies = [(); 2].map(|()| self.body(*identity));
        for array in given {
            // Both bodies get the same parameters in the same order, and so under the same names.
            let view = self.view(array).renamed(&mut |column, is_scalar| {
                let parameter = outside.operands.pass(self.builder.graph(), column, is_scalar);
                bodies.each_mut().map(|body| body.add(parameter.clone()).column(0))[0]
            });
            bodies.iter_mut().for_each(|body| body.parameters.push(view.clone()));
        }
        let [mut first, mut second] = bodies;
        let results = [
            first.add_all(&results[0], Some(&mut outside))?,
            second.add_all(&results[1], Some(&mut outside))?,
        ];
        let bodies = [(first.builder, &results[0][..]), (second.builder, &results[1][..])];
        Ok(outside.operands.finish(&mut self.builder, *flow, bodies, &self.origin))
    }
}
