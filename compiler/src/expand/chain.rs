//! The passes of a [chained](Kernel::chained) scan. It reads the elements once, where a scan in tiers reads
//! them twice, but first needs the states of its blocks cleared.

use std::sync::Arc;

use super::scan::UNLIMITED_BLOCK;
use super::steps::{Buffers, Columns, Inputs, Run, Steps};
use super::{Need, Passes};
use crate::Result;
use crate::kernel::Kernel;
use crate::schedule::block_len;

pub(super) struct Chaining {
    pub fold: Arc<Kernel>,
    /// The pass for rows of one block, several of which may share a workgroup.
    pub short: usize,
    clearing: usize,
    pub chained: usize,
}

impl Chaining {
    pub fn new(passes: &mut Passes, fold: &Arc<Kernel>) -> Self {
        let clearing = passes.derive(fold, Kernel::clearing_states);
        let mut with_blocks = |make: fn(&Kernel, u64) -> Kernel| {
            let fold = fold.clone();
            passes.add(Need::Usual, move |target| {
                make(&fold, block_len(&make(&fold, UNLIMITED_BLOCK), target)).into()
            })
        };
        let short = with_blocks(|fold, len| fold.running(len, 1));
        Self { fold: fold.clone(), short, clearing, chained: with_blocks(Kernel::chained) }
    }

    pub fn run<S: Steps>(
        &self,
        run: Run<S>,
        arguments: &[u64],
        inputs: &Inputs<S::Column>,
    ) -> Result<Columns<S::Column>> {
        if run.pass(self.short).blocks(arguments) == 1 {
            let mut outputs =
                run.launch(self.short, arguments, &inputs.followed_by(run.empties(&self.fold)?))?;
            outputs.truncate(self.fold.outputs().len());
            return Ok(outputs);
        }
        let rows = arguments[Kernel::ROWS];
        let mut outputs: Buffers<S> = run.allocate(&self.fold, rows * arguments[Kernel::COLUMNS])?;
        let (results, states) = (outputs.len(), rows * run.pass(self.chained).blocks(arguments));
        outputs.push(run.steps.allocate(results, self.fold.state_type(), states)?);
        let none = Inputs { has_operands: false, more: Columns::new() };
        run.steps.launch(self.clearing, &[states, 1], &none, &mut outputs[results..])?;
        run.steps.launch(self.chained, arguments, inputs, &mut outputs)?;
        outputs.truncate(results);
        Ok(run.seal(outputs))
    }
}
