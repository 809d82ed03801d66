//! Expands the operations that take more than one kernel, at two points of the pipeline.
//!
//! Before fusion, `nodes` replaces sorts (`sort`), scatters (`scatter`), and folds and scans that may not be
//! regrouped (`ordered`, `overflow`) by simpler nodes. They are written with `writer`, which other passes use
//! too.
//!
//! After fusion, an operation becomes *passes*: the kernels that run it. `fold`, `scan`, `chain`,
//! `histogram`, `split` and `in_place` each have those of one operation. How many passes run, and over which
//! grids, depends on the sizes. So at each launch an [`Expansion`] drives the backend through [`Steps`]. A
//! pass is built when it is first needed.

mod chain;
mod fold;
mod histogram;
mod in_place;
mod nodes;
pub(crate) mod ordered;
mod overflow;
mod scan;
mod scatter;
mod sort;
mod split;
mod steps;
pub(crate) mod writer;

use std::fmt;
use std::sync::{Arc, LazyLock};

use crate::Result;
use crate::ir::Type;
use crate::kernel::Kernel;
use crate::schedule::block_len;
use crate::target::{Isa, Target};
use fold::Folding;
use histogram::Binning;
use in_place::Overwriting;
pub(crate) use nodes::expand_nodes;
use scan::Scanning;
pub(crate) use scatter::{scan_of_runs, with_old_elements};
use split::Splitting;
use steps::Run;
pub use steps::{Columns, Inputs, Steps};

/// The passes of one operation.
pub struct Expansion {
    /// In no order. [`Steps::launch`] names one by its place here.
    pub passes: Vec<Pass>,
    method: Method,
    target: Arc<Target>,
}

enum Method {
    Fold(Folding),
    Scan(Scanning),
    Histogram(Binning),
    Split(Splitting),
    InPlace(Overwriting),
}

/// One kernel of an expansion.
pub struct Pass {
    /// How likely it is to run.
    pub need: Need,
    /// Whether it does most of the work, if it runs.
    pub is_main: bool,
    built: LazyLock<Built, Box<dyn FnOnce() -> Built + Send>>,
}

/// A kernel, and the length of the blocks that it folds.
type Built = (Arc<Kernel>, u64);

/// When a pass is worth compiling.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// With the program, so that a usual call compiles nothing, whatever its sizes.
    Usual,
    /// When it first runs.
    Rare,
}

/// The passes of an expansion that is under construction.
struct Passes {
    list: Vec<Pass>,
    target: Arc<Target>,
}

impl Passes {
    fn add(&mut self, need: Need, make: impl FnOnce(&Target) -> Arc<Kernel> + Send + 'static) -> usize {
        let target = self.target.clone();
        let build = move || {
            let kernel = make(&target);
            let len = block_len(&kernel, &target);
            (kernel, len)
        };
        self.list.push(Pass { need, is_main: false, built: LazyLock::new(Box::new(build)) });
        self.list.len() - 1
    }

    /// Adds a usual pass that is made from `kernel`.
    fn derive(
        &mut self,
        kernel: &Arc<Kernel>,
        make: impl FnOnce(&Kernel) -> Kernel + Send + 'static,
    ) -> usize {
        let kernel = kernel.clone();
        self.add(Need::Usual, move |_| make(&kernel).into())
    }
}

impl Pass {
    /// What runs.
    #[inline]
    pub fn kernel(&self) -> &Arc<Kernel> {
        &self.built.0
    }

    #[inline]
    fn block_len(&self) -> u64 {
        self.built.1
    }

    /// The blocks in a row.
    #[inline]
    fn blocks(&self, arguments: &[u64]) -> u64 {
        arguments[Kernel::COLUMNS].div_ceil(self.block_len()).max(1)
    }
}

/// A placeholder, for a plan that was read back and is not expanded yet.
impl Default for Expansion {
    fn default() -> Self {
        Self::plain(&Kernel::copy(Type::Bool).into(), &Target::cpu(Isa::Scalar))
    }
}

impl Expansion {
    fn new(target: &Target, method: impl FnOnce(&mut Passes) -> Method) -> Self {
        let mut passes = Passes { list: Vec::new(), target: Arc::new(target.clone()) };
        let method = method(&mut passes);
        let main = match &method {
            Method::Fold(folding) => vec![folding.whole],
            Method::Scan(scanning) => scanning.running_passes(),
            Method::Histogram(binning) => vec![binning.private],
            Method::Split(splitting) => vec![splitting.placing],
            Method::InPlace(overwriting) => vec![overwriting.main],
        };
        main.into_iter().for_each(|pass| passes.list[pass].is_main = true);
        Self { passes: passes.list, method, target: passes.target }
    }

    /// The expansion of a map or a fold. The kernel itself is the first pass.
    pub fn plain(kernel: &Arc<Kernel>, target: &Target) -> Self {
        Self::new(target, |passes| Method::Fold(Folding::new(passes, kernel)))
    }

    /// The expansion of a scan. The kernel has one fold, whose combiner is scanned.
    pub fn scan(fold: &Arc<Kernel>, target: &Target) -> Self {
        Self::new(target, |passes| Method::Scan(Scanning::new(passes, fold)))
    }

    /// The expansion of a histogram of a kernel's keys and values.
    pub fn histogram(kernel: &Arc<Kernel>, target: &Target) -> Self {
        Self::new(target, |passes| Method::Histogram(Binning::new(passes, kernel)))
    }

    /// The expansion of a split of a kernel's values among `bins`.
    pub fn split(kernel: &Arc<Kernel>, bins: u32, target: &Target) -> Self {
        Self::new(target, |passes| Method::Split(Splitting::new(passes, kernel, bins)))
    }

    /// The expansion of a kernel that updates arrays in place.
    pub fn in_place(kernel: &Arc<Kernel>, target: &Target) -> Self {
        Self::new(target, |passes| Method::InPlace(Overwriting::new(passes, kernel)))
    }

    /// Has a backend run the operation, and gives its outputs.
    #[inline]
    pub fn run<S: Steps>(&self, steps: &S, arguments: &[u64]) -> Result<Columns<S::Column>> {
        let (run, inputs) =
            (Run { expansion: self, steps }, &Inputs { has_operands: true, more: Columns::new() });
        match &self.method {
            Method::Fold(folding) => folding.run(run, arguments, inputs),
            Method::Scan(scanning) => scanning.run(run, arguments, inputs),
            Method::Histogram(binning) => binning.run(run, arguments, inputs),
            Method::Split(splitting) => splitting.run(run, arguments, inputs),
            Method::InPlace(overwriting) => overwriting.run(run, arguments, inputs),
        }
    }

    /// The pass that does all the work wherever a row is one block. Inputs past those of the operation
    /// are then empty.
    pub fn pass_for_short_rows(&self) -> Option<usize> {
        match &self.method {
            Method::Fold(folding) => Some(folding.whole),
            Method::Scan(scanning) => Some(scanning.running_passes()[0]),
            Method::Histogram(_) | Method::Split(_) | Method::InPlace(_) => None,
        }
    }

    /// That pass, if it does all the work of this launch.
    pub fn only_pass(&self, arguments: &[u64]) -> Option<usize> {
        let is_enough = |pass: &Pass| pass.kernel().folds.is_empty() || pass.blocks(arguments) == 1;
        self.pass_for_short_rows().filter(|&pass| is_enough(&self.passes[pass]))
    }

    /// The same, or the pass of a CPU that updates arrays in place if none needs a copy.
    pub fn direct_pass(&self, arguments: &[u64]) -> Option<usize> {
        if let Method::InPlace(overwriting) = &self.method {
            Some(overwriting.main)
        } else {
            self.only_pass(arguments)
        }
    }

    /// Its passes in words, if it has several.
    pub fn describe(&self) -> Option<String> {
        let block_len = |pass: usize| self.passes[pass].block_len();
        Some(match &self.method {
            Method::Fold(_) if self.passes.len() == 1 => return None,
            Method::InPlace(_) => {
                "a copy of each array that something else still holds, then the updates in place".into()
            }
            Method::Fold(folding) => {
                format!(
                    "blocks of {} columns, then their totals if a row has several",
                    block_len(folding.whole)
                )
            }
            Method::Scan(scanning) => scanning.describe(&self.passes),
            Method::Histogram(binning) => binning.describe(),
            Method::Split(splitting) => splitting.describe(),
        })
    }
}

impl fmt::Debug for Expansion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} passes", self.passes.len())
    }
}
