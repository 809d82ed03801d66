//! The loops of a kernel on a CPU.
//!
//! A [`Schedule`] says which axis goes to the SIMD lanes, which short axes are unrolled, and which
//! loop nest holds them. `model` picks it, and a module for each nest builds it.
//!
//! The scheduled function takes a range of [`Units`], so that threads can share the work in any way without
//! changing a result. A fault is reported by its *key*, a `u32`: its distance from the first position of the
//! range. So a range must hold fewer than 2^32 positions.

mod across;
mod along;
mod bands;
mod batch;
mod cascade;
mod choice;
mod combiner;
mod cost;
mod direct;
mod emitters;
mod loops;
mod model;
mod ordered;
mod packed;
mod prepare;
mod recurrence;
mod regions;
mod scatter;
mod shared;
mod transpose;
mod tree;
mod units;

use crate::build::Builder;
use crate::ir::{Func, Stage, Type};
use crate::kernel::{Kernel, Variant};
use crate::target::Target;
pub use bands::Bands;
use choice::{Nest, Schedule};
pub(crate) use emitters::target_of;
pub use emitters::{Emitter, emitter};
use loops::Loops;
use model::Model;
pub(crate) use prepare::prepared;
pub use units::Units;

/// A kernel with its loops.
pub struct Scheduled {
    /// The function of `(start, end)` that runs those units.
    pub func: Func,
    /// What the units are.
    pub units: Units,
    /// Its axes and its schedule, in words.
    pub description: String,
}

/// The length of the blocks that a kernel folds. A combiner with a loop folds a block from left to right,
/// with no cascade, so if it rounds the block must be short to stay accurate.
pub(super) fn block_len(kernel: &Kernel, target: &Target) -> u64 {
    let most = target.most_block_len;
    if kernel.rounds() && kernel.combiner_loops() { most.min(cascade::CHAIN.into()) } else { most }
}

/// Schedules the [`prepared`] kernel of a variant, with folds in blocks of `block_len`.
pub(crate) fn schedule(kernel: &Kernel, variant: &Variant, block_len: u64, target: &Target) -> Scheduled {
    let b = &Builder::new(Stage::Scheduled);
    let model = &Model::of(kernel, variant, block_len, target.isa());
    let (schedule, units) = (model.best(), b.param(Type::U64)..b.param(Type::U64));
    let loops = Loops::new(b, model, schedule, units.start);
    let units = match schedule.nest {
        Nest::Flat => loops.flat(units),
        Nest::Direct | Nest::Merged => loops.direct(units),
        Nest::Transposed(down) => loops.transposed(units, down),
        Nest::Across => loops.across(units),
        Nest::Packed(down) => loops.packed(units, down),
        Nest::Along | Nest::Ordered => loops.row_by_row(units),
        Nest::Scatter => loops.scatter(units),
        Nest::Recurrence => loops.recurrence(units),
        Nest::Serial => loops.serial(),
    };
    Scheduled { func: b.finish(&[]), units, description: Schedule::describe(schedule, model) }
}
