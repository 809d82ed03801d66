//! The passes of a kernel that updates arrays in place. Arrays are values, so it first copies any that
//! something else still holds.

use std::sync::Arc;

use super::steps::{Buffers, Columns, Inputs, Run, Steps, with_grid};
use super::{Need, Passes};
use crate::Result;
use crate::kernel::{Form, Kernel, Scatter};

pub(super) struct Overwriting {
    pub main: usize,
    /// The pass that copies each array.
    copying: Vec<usize>,
}

impl Overwriting {
    pub fn new(passes: &mut Passes, kernel: &Arc<Kernel>) -> Self {
        let own = kernel.clone();
        let main = passes.add(Need::Usual, move |target| match target.gpu() {
            Some(_) => Kernel { form: Form::Parallel, ..own.scattering(Scatter::Store) }.into(),
            None => own,
        });
        let copy = |array| {
            let kernel = kernel.clone();
            passes.add(Need::Rare, move |_| kernel.copying(array).into())
        };
        Self { main, copying: (0..kernel.updated_arrays()).map(copy).collect() }
    }

    #[inline]
    pub fn run<S: Steps>(
        &self,
        run: Run<S>,
        arguments: &[u64],
        inputs: &Inputs<S::Column>,
    ) -> Result<Columns<S::Column>> {
        let (kernel, steps) = (run.pass(self.main).kernel(), run.steps);
        let (first, mut outputs) = (kernel.outputs().len() - self.copying.len(), Buffers::<S>::new());
        let (mut empty, mut longest) = (Columns::new(), 1);
        for (k, ty) in kernel.outputs().enumerate() {
            let (len, own) = if k < first { (1, None) } else { steps.take_over(k - first) };
            let is_copied = k >= first && len > 0 && own.is_none();
            // An index into an empty array is a fault, and the kernel then stores to element 0.
            outputs.push(own.map_or_else(|| steps.allocate(k, ty, len.max(1)), Ok)?);
            if is_copied {
                steps.launch(
                    self.copying[k - first],
                    &with_grid(arguments, 1, len),
                    inputs,
                    &mut outputs[k..],
                )?;
            }
            empty.extend((len == 0).then_some((k, ty)));
            longest = longest.max(len);
        }
        let mut columns = match arguments[Kernel::ROWS] * arguments[Kernel::COLUMNS] {
            0 => run.seal(outputs),
            _ if kernel.scatter.is_some() => {
                let sizes = [run.blocking(self.main, arguments, longest).0, longest, 1, 0, longest];
                run.scatter(self.main, arguments, inputs, sizes, Some(outputs))?
            }
            _ => steps.launch(self.main, arguments, inputs, &mut outputs).map(|()| run.seal(outputs))?,
        };
        for (k, ty) in empty {
            columns[k] = steps.seal(steps.allocate(k, ty, 0)?);
        }
        Ok(columns)
    }
}
