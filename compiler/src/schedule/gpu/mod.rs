//! Schedules a kernel for a GPU.
//!
//! The work of a kernel is a sequence of *units*: its elements or, if it folds, the blocks of its
//! rows. A [`Dispatch`] runs a range of units, and binds the pieces of each column that they touch.
//!
//! The shader is first written as if every column were one binding, by the module for its kind of kernel:
//! `map`, `tile`, `fold`, `product`, `chain`, `recurrence` or `scatter`. It is then given wide accesses
//! (`runs`) and a [`Layout`] (`pieces`). The host cuts a launch into dispatches (`dispatch`) and chooses
//! their layouts (`bindings`). If even a single unit reaches too much to bind, the kernel is [split into
//! steps](Schedule::loosened).

pub(crate) mod banks;
mod bindings;
pub(crate) mod canary;
mod chain;
mod dispatch;
mod estimate;
mod fold;
mod histogram;
mod loose;
mod map;
pub(crate) mod opaque;
mod phases;
pub(crate) mod pieces;
mod place;
mod product;
mod recurrence;
mod routine;
pub(crate) mod runs;
mod scatter;
mod shader;
mod subgroups;
mod tile;
mod tiling;
mod window;

pub use bindings::{Binding, Part};
pub use dispatch::{Dispatch, Launch};
pub use estimate::{Estimate, Workload};
pub(crate) use histogram::{copies, shared_cells};
pub use loose::Step;
pub use phases::Phased;
pub(crate) use phases::can_be_phase;
pub use pieces::Layout;
pub use routine::RoutineSchedule;
pub(crate) use runs::CELL_BYTES;
pub(crate) use scatter::scatter_len;
pub(super) use tiling::block_len;

use crate::build::Builder;
use crate::ir::{Func, Memory, Stage, Type};
use crate::kernel::{Kernel, Scatter, Variant};
use crate::list;
use crate::status::Reporting;
use crate::target::{Gpu, Target};
use product::Product;
use shader::{Arg, Shader};
use tile::Tiles;
use tiling::Tiling;

/// How one variant of a kernel runs on one GPU. Its *columns* are its inputs, then its outputs.
pub struct Schedule {
    variant: Variant,
    /// The variant's kernel, specialised.
    kernel: Kernel,
    target: Target,
    tiling: Tiling,
    /// The tiles of a transpose or a stencil.
    tiles: Option<Tiles>,
    /// The tiles of a fold that reuses its operands.
    product: Option<Product>,
    /// Whether anything loads from each input.
    is_loaded: Vec<bool>,
}

impl Schedule {
    /// Schedules a variant for a target that is a GPU.
    pub fn new(variant: &Variant, target: &Target) -> Self {
        Self::with_runs(variant, target, true)
    }

    /// The schedule of a phase. It has no runs, since those gain nothing in shared memory.
    fn in_single_elements(variant: &Variant, target: &Target) -> Self {
        Self::with_runs(variant, target, false)
    }

    fn with_runs(variant: &Variant, target: &Target, has_runs: bool) -> Self {
        let (kernel, block_len) = (variant.flattened(), super::block_len(&variant.kernel, target));
        let tiles = Tiles::of(&kernel, variant, limits(target));
        let mut tiling = Tiling::new(&kernel, &variant.kernel, block_len, has_runs, limits(target));
        if let Some(tiles) = &tiles {
            tiling = tiling.in_single_elements(tiles.len / limits(target).workgroup_size);
        }
        if kernel.is_recurrence() {
            tiling = tiling.in_single_elements(1);
        }
        let mut is_loaded = vec![false; kernel.inputs.len()];
        for inst in kernel.funcs().flat_map(|func| func.insts.values()) {
            if let Some(Memory::Input(input)) = inst.op.access().map(|access| access.memory) {
                is_loaded[input as usize] = true;
            }
        }
        if let Some(Scatter::Place { offsets, .. }) = kernel.scatter {
            is_loaded[offsets] = true;
        }
        let product = Product::of(variant, tiling.workgroup_size, limits(target));
        Self { variant: variant.clone(), kernel, target: target.clone(), tiling, tiles, product, is_loaded }
    }

    /// Its axes and what becomes of them, in words.
    pub fn describe(&self) -> String {
        let (kernel, axes) = (&*self.variant.kernel, &self.variant.kernel.axes);
        let (last, inner) = (axes.rank() - 1, axes.parallel.saturating_sub(1));
        let nest = match () {
            _ if kernel.scatter.is_some() => "written where the data say".into(),
            _ if let Some(Tiles { window, .. }) = &self.tiles => match window {
                Some(_) => "tiles with their halos in workgroup memory".into(),
                None => "tiles transposed in workgroup memory".into(),
            },
            _ if self.product.is_some() => {
                format!("tiles of axes {} and {inner} in workgroup memory", inner - 1)
            }
            _ if kernel.is_recurrence() => "an invocation for each row".into(),
            _ if self.tiling.is_across => format!("invocations along axis {inner}"),
            _ => format!("invocations along axis {last}"),
        };
        format!("axes [{}]; {nest}", list((0..axes.rank()).map(|axis| kernel.kind_of(axis))))
    }

    /// The number of invocations in a workgroup.
    pub fn workgroup_size(&self) -> u32 {
        self.tiling.workgroup_size
    }

    /// Whether a user's loop runs on the state from an earlier dispatch. It might never end after a fault, so
    /// a fault must end the launch at once.
    pub fn loops_on_its_state(&self) -> bool {
        self.kernel.is_recurrence() && self.kernel.combiner_loops()
    }

    /// The length of [`Dispatch::arguments`] under a layout.
    pub fn argument_words(&self, layout: &Layout) -> u32 {
        self.first_dispatch_word() + shader::DISPATCH_WORDS + layout.argument_words()
    }

    /// The shader, as if every column were one binding.
    pub fn build(&self) -> Func {
        let b = Builder::new(Stage::Scheduled);
        let shader = Shader { b: &b, schedule: self };
        if let Some(scatter) = self.kernel.scatter {
            scatter::build(shader, scatter)
        } else if self.kernel.is_recurrence() {
            recurrence::build(shader)
        } else if self.kernel.is_chained() {
            chain::build(shader)
        } else if let Some(tiles) = &self.tiles {
            tile::build(shader, tiles)
        } else if self.kernel.folds.is_empty() {
            map::build(shader)
        } else if let Some(product) = &self.product {
            b.when(product.applies(shader), || product::build(shader, product));
            b.when(!product.applies(shader), || fold::build(shader))
        } else {
            fold::build(shader)
        }
        b.finish(&[])
    }

    pub(crate) fn columns(&self) -> pieces::Columns<'_> {
        let (types, first_word) =
            (self.column_types().collect(), self.first_dispatch_word() + shader::DISPATCH_WORDS);
        pieces::Columns { gpu: self.gpu(), types, inputs: self.kernel.inputs.len(), first_word }
    }

    /// The argument that is a zero which no driver can know.
    pub(crate) fn zero_word(&self) -> u32 {
        self.first_dispatch_word() + Arg::Zero as u32
    }

    pub(crate) fn reporting(&self) -> Reporting {
        self.variant.reporting
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    pub(crate) fn estimate(&self, lowered: &Func, has_arithmetic_loop: bool) -> Estimate {
        let copies = if self.tiling.is_unrolled { self.tiling.run * self.tiling.repeats } else { 1 };
        let copies = if self.product.is_some() { product::TOTALS } else { copies };
        let mut operations = estimate::operations(lowered).div_ceil(copies.into());
        if self.kernel.has_loop() {
            operations *= estimate::USER_ITERATIONS;
        }
        if has_arithmetic_loop {
            operations *= estimate::ARITHMETIC_ITERATIONS;
        }
        Estimate { operations, varies: self.kernel.funcs().any(|func| func.body.nesting() > 0) }
    }

    fn gpu(&self) -> &Gpu {
        limits(&self.target)
    }

    fn first_dispatch_word(&self) -> u32 {
        2 * self.kernel.argument_count as u32
    }

    /// The type of each column.
    pub fn column_types(&self) -> impl Iterator<Item = Type> {
        self.kernel.inputs.iter().copied().chain(self.kernel.outputs())
    }
}

fn limits(target: &Target) -> &Gpu {
    target.gpu().expect("the target is a GPU")
}

/// How many elements share a 32-bit word of a column.
fn per_word(ty: Type) -> u32 {
    (4 / ty.bytes()).max(1)
}
