//! The passes of a map or a fold: the kernel, and then the totals of its blocks until one is left for each
//! row.

use std::sync::Arc;

use super::steps::{Columns, Inputs, Run, Steps, with_grid};
use super::{Need, Passes};
use crate::Result;
use crate::kernel::Kernel;

pub(super) struct Folding {
    pub whole: usize,
    partials: Option<usize>,
}

impl Folding {
    pub fn new(passes: &mut Passes, kernel: &Arc<Kernel>) -> Self {
        let own = kernel.clone();
        Self {
            whole: passes.add(Need::Usual, |_| own),
            partials: (!kernel.folds.is_empty() && !kernel.is_recurrence())
                .then(|| passes.derive(kernel, Kernel::partials)),
        }
    }

    #[inline]
    pub fn run<S: Steps>(
        &self,
        run: Run<S>,
        arguments: &[u64],
        inputs: &Inputs<S::Column>,
    ) -> Result<Columns<S::Column>> {
        let mut outputs = run.launch(self.whole, arguments, inputs)?;
        let Some(partials) = self.partials else { return Ok(outputs) };
        let (stored, mut blocks) =
            (run.pass(self.whole).kernel().stored, run.pass(self.whole).blocks(arguments));
        while blocks > 1 {
            let totals = inputs.followed_by(outputs.drain(stored..).collect());
            let arguments = with_grid(arguments, arguments[Kernel::ROWS], blocks);
            outputs.extend(run.launch(partials, &arguments, &totals)?);
            blocks = run.pass(partials).blocks(&arguments);
        }
        Ok(outputs)
    }
}
