//! Flattens a loop or a branch. What its bodies use from outside becomes their last parameters.

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::graph::{Operands, View};

use super::Flattener;
use crate::acc::lazy::{Bodies, Lazy};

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
    /// The view of each result.
    pub(super) fn control(
        &mut self,
        given: &[Arc<Lazy>],
        Bodies { flow, identity, results, .. }: &Bodies,
    ) -> Result<Vec<View>> {
        let mut outside = Outside { graph: self, operands: Operands::default() };
        let mut bodies =
            [(); 2].map(|()| Flattener { identity: *identity, ..Flattener::new(self.origin.location) });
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
