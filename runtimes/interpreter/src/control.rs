//! Evaluates loops and branches over arrays, whose bodies are graphs of their own.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::graph::{self, Control, Flow};
use accfuse_runtime::{Call, Column, Input, Outputs};

use crate::arrays::{Run, evaluate};

impl Run<'_, '_> {
    pub fn control(&self, control: &Control) -> Result<Vec<Arc<Column>>> {
        let mut scalars = self.extents(&control.scalars)?;
        let mut columns = Vec::from_iter(control.columns.iter().map(|&column| self.column(column).clone()));
        let run = |body: usize, scalars: &[u64], columns: &[Arc<Column>]| {
            let columns = columns.iter().map(|column| Input::Shared(Cow::Borrowed(column))).collect();
            evaluate(
                self.interpreter,
                &control.bodies[body].graph,
                &Call { scalars: scalars.into(), columns },
            )
        };
        if control.flow == Flow::Loop {
            while run(0, &scalars, &columns)?.extents[0] != 0 {
                let next = run(1, &scalars, &columns)?;
                scalars.splice(..next.extents.len(), next.extents);
                columns.splice(..next.columns.len(), next.columns);
            }
        } else {
            let Outputs { extents, columns: results } =
                run(usize::from(scalars[0] == 0), &scalars, &columns)?;
            (scalars, columns) = (extents.into_vec(), results.into_vec());
        }
        let ((graph, [own_scalars, own_columns]), mut words) = (control.results(), &scalars[..]);
        let scalar = |&column: &graph::Column| {
            let ty = graph.ty(column);
            let own = words.split_off(..ty.words()).expect("there are words for each scalar");
            self.copy(&bytemuck::cast_slice(own)[..ty.bytes() as usize])
        };
        own_scalars.iter().map(scalar).chain(columns.into_iter().take(own_columns.len()).map(Ok)).collect()
    }
}
