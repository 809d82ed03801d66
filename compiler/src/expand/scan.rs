//! The passes of a scan. A GPU [chains](super::chain) its blocks if it can. Otherwise one pass finds the
//! total of each block, the totals are scanned, and a last pass scans each block from its carry: see
//! [`crate::kernel::Scan`].

use std::sync::Arc;

use super::chain::Chaining;
use super::steps::{Columns, Inputs, Run, Steps, with_grid};
use super::{Need, Pass, Passes};
use crate::Result;
use crate::kernel::{Kernel, RADIX};
use crate::schedule::block_len;
use crate::target::Target;

/// Longer than the block of any device.
pub(super) const UNLIMITED_BLOCK: u64 = 1 << 30;

/// This many tiers cover more blocks than a row can have.
const MOST_TIERS: usize = 63 / RADIX.ilog2() as usize + 1;

pub(super) enum Scanning {
    InTiers(Tiers),
    Chained(Chaining),
}

impl Scanning {
    pub fn new(passes: &mut Passes, fold: &Arc<Kernel>) -> Self {
        match passes.target.gpu().is_some_and(|gpu| gpu.has_dynamic_barriers) && fold.can_chain() {
            true => Self::Chained(Chaining::new(passes, fold)),
            false => Self::InTiers(Tiers::new(passes, fold)),
        }
    }

    /// The passes that store the results. The first is the one for the shortest rows.
    pub fn running_passes(&self) -> Vec<usize> {
        match self {
            Self::InTiers(tiers) => tiers.elements.iter().map(|level| level.running).collect(),
            Self::Chained(chaining) => vec![chaining.short, chaining.chained],
        }
    }

    pub fn describe(&self, passes: &[Pass]) -> String {
        match self {
            Self::InTiers(tiers) => format!(
                "the totals of blocks of {} columns and their scan if a row has several, then the prefixes",
                passes[tiers.elements[0].running].block_len()
            ),
            Self::Chained(chaining) => format!(
                "one pass, in which each block of {} columns looks back at the totals before it",
                passes[chaining.chained].block_len()
            ),
        }
    }

    pub fn run<S: Steps>(
        &self,
        run: Run<S>,
        arguments: &[u64],
        inputs: &Inputs<S::Column>,
    ) -> Result<Columns<S::Column>> {
        let (Self::InTiers(Tiers { fold, .. }) | Self::Chained(Chaining { fold, .. })) = self;
        match self {
            _ if arguments[Kernel::COLUMNS] == 0 || arguments[Kernel::ROWS] == 0 => run.empties(fold),
            Self::InTiers(tiers) => tiers.run(run, arguments, inputs),
            Self::Chained(chaining) => chaining.run(run, arguments, inputs),
        }
    }
}

/// A scan in which no block waits for another.
pub(super) struct Tiers {
    fold: Arc<Kernel>,
    /// The passes over the elements, for rows whose totals take 1, 2... tiers.
    elements: Vec<Level>,
    totals: Totals,
}

/// How the totals of the blocks are scanned.
enum Totals {
    /// As the elements are, which gives each block one carry.
    Alike(Level),
    /// Tier by tier, with this pass.
    Nested(usize),
}

/// The two passes that scan one kind of element.
#[derive(Clone, Copy)]
struct Level {
    totalling: usize,
    running: usize,
    tiers: usize,
}

impl Level {
    fn new(passes: &mut Passes, fold: &Arc<Kernel>, tiers: usize) -> Self {
        let need = if tiers == 1 { Need::Usual } else { Need::Rare };
        let len =
            move |fold: &Kernel, target: &Target| block_len(&fold.running(UNLIMITED_BLOCK, tiers), target);
        let [first, second] = [fold.clone(), fold.clone()];
        Self {
            totalling: passes.add(need, move |target| first.totalling(len(&first, target)).into()),
            running: passes.add(need, move |target| second.running(len(&second, target), tiers).into()),
            tiers,
        }
    }
}

impl Tiers {
    fn new(passes: &mut Passes, fold: &Arc<Kernel>) -> Self {
        let most_tiers = if fold.rounds() { MOST_TIERS } else { 1 };
        let elements = (1..=most_tiers).map(|tiers| Level::new(passes, fold, tiers)).collect();
        let totals = match fold.rounds() {
            true => Totals::Nested(passes.derive(fold, Kernel::scanning_tier)),
            // The totals follow the inputs that the combiner may read.
            false => Totals::Alike(Level::new(passes, &fold.partials().into(), 1)),
        };
        Self { fold: fold.clone(), elements, totals }
    }

    fn run<S: Steps>(
        &self,
        run: Run<S>,
        arguments: &[u64],
        inputs: &Inputs<S::Column>,
    ) -> Result<Columns<S::Column>> {
        let tiers_of = |level: Level| {
            let blocks = run.pass(level.running).blocks(arguments);
            blocks.next_power_of_two().ilog2().div_ceil(RADIX.ilog2()) as usize
        };
        let mut level = self.elements[0];
        // More tiers take more carries, which can leave a GPU room for shorter blocks only. Those may need
        // yet more tiers, so this repeats.
        while matches!(self.totals, Totals::Nested(_)) && tiers_of(level) > level.tiers {
            level = self.elements[tiers_of(level) - 1];
        }
        self.run_level(run, level, arguments, [inputs; 2])
    }

    /// Scans the elements, or the totals of their blocks. `operands` are the inputs of the whole scan, with
    /// which `inputs` begin. Each recursion divides the length by that of a block.
    fn run_level<S: Steps>(
        &self,
        run: Run<S>,
        level: Level,
        arguments: &[u64],
        [operands, inputs]: [&Inputs<S::Column>; 2],
    ) -> Result<Columns<S::Column>> {
        let (rows, blocks) = (arguments[Kernel::ROWS], run.pass(level.running).blocks(arguments));
        let totals = || run.launch(level.totalling, arguments, inputs);
        let carries = match self.totals {
            _ if blocks == 1 => run.empties(&self.fold)?,
            Totals::Alike(next) => {
                let inputs = operands.followed_by(totals()?);
                self.run_level(run, next, &with_grid(arguments, rows, blocks), [operands, &inputs])?
            }
            Totals::Nested(tier) => {
                let (mut carries, mut below, mut len) = (Columns::new(), totals()?, blocks);
                for step in (0..level.tiers).map(|k| if k == 0 { 1 } else { RADIX }) {
                    let mut arguments = with_grid(arguments, rows, len.div_ceil(step));
                    arguments.extend([len, step]);
                    below = run.launch(tier, &arguments, &operands.followed_by(below))?;
                    carries.extend(below.iter().cloned());
                    len = len.div_ceil(step);
                }
                carries
            }
        };
        let mut outputs = run.launch(level.running, arguments, &inputs.followed_by(carries))?;
        outputs.truncate(self.fold.outputs().len());
        Ok(outputs)
    }
}
