//! How much work an invocation and a workgroup take on.
//!
//! The shader and the host's dispatches must agree on these sizes, so they are chosen once, here.

use super::runs::{CELL_BYTES, Streams};
use super::{limits, per_word};
use crate::analysis::affine::{Stream, Strides};
use crate::field::Modular;
use crate::ir::{Func, Inst, Op};
use crate::kernel::{Kernel, Scatter, word_count};
use crate::target::{Gpu, Target};

/// Loads in flight that an invocation needs for a GPU to reach its memory's bandwidth.
pub(super) const LOADS_IN_FLIGHT: u32 = 4;

/// The same, if each load is of a whole run.
const RUNS_IN_FLIGHT: u32 = 2;

/// The size, in machine operations, to which a body is unrolled.
const UNROLLED_SIZE: usize = 256;

/// The words of elements that an invocation holds in registers while it places them.
pub(super) const PLACED_WORDS: u32 = 16;

/// The words of elements that an invocation holds in a chained scan. Longer shares coalesce worse.
const CHAINED_WORDS: u32 = 16;

/// The shared memory that placing takes for each invocation.
const PLACING_BYTES: u32 = 128;

/// The longest run of a nested scan. Every share of a full block is a multiple of it, or the whole block.
const NESTED_RUN: u32 = 4;

/// Neighbouring invocations whose loads a GPU merges.
pub(super) const WARP: u64 = 32;

/// The fewest rows that invocations run across: a sector of 32 bytes has 8 words.
const LEAST_ROWS_ACROSS: u64 = 8;

/// The length of a block when invocations run across the rows. Its total is a scattered store, which costs as
/// much as 8 loads.
const ACROSS_BLOCK_LEN: u64 = 64;

/// The sizes that a schedule has chosen.
pub(super) struct Tiling {
    pub workgroup_size: u32,
    /// The consecutive elements that one invocation takes, so that its accesses are wide and, in a
    /// map, so that it owns whole words.
    pub run: u32,
    /// The number of units that every dispatch starts at a multiple of.
    pub grain: u32,
    /// In a map, the runs of an invocation. Otherwise, those in one step of its loop, or in one tile.
    pub repeats: u32,
    /// Whether the body is small enough to be copied for each of those elements.
    pub is_unrolled: bool,
    pub block_len: u64,
    /// The elements of a full block that one invocation folds.
    pub depth: u64,
    /// Whether one invocation folds a block alone.
    pub is_serial: bool,
    /// Whether it is a chained scan, in which a whole workgroup takes each block.
    pub is_chained: bool,
    /// Whether it is a pass of a nested scan. The shares of a block must then follow from its length alone,
    /// so that both passes round alike.
    pub is_nested: bool,
    /// Whether neighbouring invocations fold neighbouring rows, a block each, if there are enough of those.
    pub is_across: bool,
    /// Whether the blocks of such a row then take turns at its columns, [`WARP`] of them at a time. So
    /// their loads are neighbours however few the rows are.
    pub is_interleaved: bool,
    /// The [tag](Kernel::tag_column) of a fold, with which its lanes take turns though it does not commute.
    pub tag: Option<usize>,
}

impl Tiling {
    /// `kernel` is the specialised form of `general`. The order of a fold depends only on `general`, so that
    /// all variants round alike.
    pub fn new(kernel: &Kernel, general: &Kernel, block_len: u64, has_runs: bool, gpu: &Gpu) -> Self {
        let is_map = kernel.folds.is_empty() && kernel.scatter.is_none();
        let run = if is_map { kernel.outputs().map(per_word).max().unwrap_or(1) } else { 1 };
        let copies = if kernel.has_loop() { 1 } else { most_copies(kernel) };
        let repeats = (copies / run).clamp(1, LOADS_IN_FLIGHT);
        let wide = wide_runs(general).filter(|&(wide, _)| has_runs && wide > run);
        let (run, repeats) = wide.unwrap_or((run, repeats));
        let workgroup_size = workgroup_size(kernel, gpu);
        let share = (block_len as u32 / workgroup_size).max(1);
        let (run, repeats, is_wide) = match () {
            _ if kernel.is_chained() => (run.min(share), share.div_ceil(run), false),
            _ if is_placing(kernel) => (run, rounds(kernel, copies), wide.is_some()),
            _ => (run, repeats, wide.is_some()),
        };
        Self {
            workgroup_size,
            run,
            grain: if is_map { run } else { 1 },
            repeats,
            is_unrolled: is_wide || (2..=copies).contains(&(run * repeats)),
            block_len,
            depth: depth(kernel),
            is_serial: kernel.combiner_loops() || kernel.is_recurrence(),
            is_chained: kernel.is_chained(),
            is_nested: kernel.is_nested(),
            is_across: folds_across(general),
            is_interleaved: folds_across(general) && kernel.commutes() && !kernel.can_fault(),
            tag: general.tag_column().filter(|_| !kernel.can_fault()),
        }
    }

    /// The same for a map whose invocations each take so many elements, one at a time.
    pub fn in_single_elements(self, repeats: u32) -> Self {
        Self { run: 1, grain: 1, repeats, is_unrolled: false, ..self }
    }

    /// The elements of a map that one workgroup takes.
    pub fn tile(&self) -> u32 {
        self.workgroup_size * self.run * self.repeats
    }

    /// How many invocations share each block, given the rows and the longest block: a power of two. A step of their
    /// tree costs several elements, so there are only as many as coalescing and depth call for.
    pub fn lanes(&self, rows: u64, longest: u64) -> u32 {
        if self.is_serial || self.is_interleaved || self.is_across && rows >= LEAST_ROWS_ACROSS {
            return 1;
        }
        if self.is_chained {
            return self.workgroup_size;
        }
        if self.is_nested {
            return longest.div_ceil(NESTED_RUN.into()).next_power_of_two().min(self.workgroup_size.into())
                as u32;
        }
        let coalesced =
            floor_power(longest / u64::from(LOADS_IN_FLIGHT.max(self.run * self.repeats))).min(WARP);
        let shallow = longest.div_ceil(self.depth).next_power_of_two();
        coalesced.max(shallow).min(self.workgroup_size.into()) as u32
    }
}

/// The length of the blocks that a kernel folds on a GPU: a power of two, and at least 2.
pub fn block_len(kernel: &Kernel, target: &Target) -> u64 {
    let gpu = limits(target);
    let wanted = match kernel.combiner_loops() {
        true => 16,
        false if folds_across(kernel) => ACROSS_BLOCK_LEN,
        false => u64::from(workgroup_size(kernel, gpu)) * depth(kernel),
    };
    let fitting = fitting_len(kernel, gpu);
    // In loose steps, a scan loads its carries and its operands from columns of their own.
    let most =
        kernel.scan.map_or(fitting, |scan| scan.block_len.min(fitting >> u32::from(kernel.is_running())));
    wanted.min(most).min(target.most_block_len).max(2)
}

/// Whether a fold's array lies across its rows in memory, as in the sums of a matrix's columns.
fn folds_across(kernel: &Kernel) -> bool {
    let (axes, last) = (&kernel.axes, kernel.axes.rank() - 1);
    let only_folds =
        !kernel.folds.is_empty() && kernel.stored == 0 && kernel.scan.is_none() && kernel.scatter.is_none();
    // An array that has every axis has an element for each position, so the totals of short blocks take less room.
    let lies_along = |load: &Stream, axis: usize| {
        load.index.axes.iter().count() == axes.rank() && load.index.strides[axis].is_unit()
    };
    only_folds && axes.parallel > 0 && {
        let loads = Vec::from_iter(Strides::of(&kernel.element, axes, &vec![None; axes.rank()]).loads());
        loads.iter().any(|load| lies_along(load, axes.parallel - 1))
            && !loads.iter().any(|load| lies_along(load, last))
    }
}

/// The longest block of which one binding holds all the columns together, so that any number can be packed.
pub(super) fn fitting_len(kernel: &Kernel, gpu: &Gpu) -> u64 {
    let columns = kernel.inputs.iter().copied().chain(kernel.element.result_types());
    floor_power(gpu.binding_bytes / columns.map(|ty| u64::from(ty.bytes())).sum::<u64>().max(1))
}

/// The run that fills a cell of the widest column, as far as the body can be copied, and its repeats.
fn wide_runs(kernel: &Kernel) -> Option<(u32, u32)> {
    let (streams, is_fold) = (Streams::of(kernel), !kernel.folds.is_empty());
    let has_shares = !kernel.commutes() && kernel.tag_column().is_none();
    let lacks_atomics = kernel.scatter.is_some() && kernel.atomics().is_none();
    if kernel.has_loop() || lacks_atomics || streams.has_others && !has_shares {
        return None;
    }
    let most = if is_fold { most_copies(kernel).min(depth(kernel) as u32) } else { most_copies(kernel) };
    let run = (floor_power((CELL_BYTES / streams.widest?).into()) as u32).min(most);
    // A share of a nested scan may be as short as `NESTED_RUN`, and a step must fit in one.
    let most = if kernel.is_nested() { most.min(NESTED_RUN) } else { most };
    Some((run.min(most), (most / run).clamp(1, RUNS_IN_FLIGHT)))
}

/// The elements of a full block that one invocation folds. They are few if they have a loop, which outweighs
/// the tree and uses up a driver's budget of iterations. They are also few in a scan, whose contiguous shares
/// coalesce only if they are short.
fn depth(kernel: &Kernel) -> u64 {
    match kernel.scan {
        _ if kernel.has_loop() => 4,
        Some(scan) if scan.is_chained && most_copies(kernel) >= LOADS_IN_FLIGHT => floor_power(
            (CHAINED_WORDS / kernel.total_words().max(1)).clamp(LOADS_IN_FLIGHT, most_copies(kernel)).into(),
        ),
        Some(_) => 8,
        None => 32,
    }
}

/// As many invocations as can each put a total in shared memory.
fn workgroup_size(kernel: &Kernel, gpu: &Gpu) -> u32 {
    let total_bytes: u32 = kernel.outputs().skip(kernel.stored).map(|ty| ty.bytes().max(4)).sum();
    let fitting = floor_power((gpu.shared_bytes / total_bytes.max(1)).into());
    gpu.workgroup_size.min(match kernel.scatter {
        Some(Scatter::Place { .. }) => floor_power((gpu.shared_bytes / PLACING_BYTES).max(32).into()) as u32,
        Some(_) => u32::MAX,
        None => fitting as u32,
    })
}

fn is_placing(kernel: &Kernel) -> bool {
    matches!(kernel.scatter, Some(Scatter::Place { .. }))
}

/// The elements that an invocation holds while it places a tile.
fn rounds(kernel: &Kernel, copies: u32) -> u32 {
    let most = floor_power((PLACED_WORDS / word_count(kernel.outputs()).max(1)).into()) as u32;
    if kernel.has_loop() { 1 } else { most.min(4 * copies) }
}

/// How many copies of the kernel's body fit the unrolled size: a power of two.
fn most_copies(kernel: &Kernel) -> u32 {
    let size = |func: &Func| func.insts.values().map(weight).sum::<usize>();
    floor_power((UNROLLED_SIZE / kernel.funcs().map(size).sum::<usize>().max(1)) as u64) as u32
}

/// About how many machine operations an instruction becomes.
fn weight(inst: &Inst) -> usize {
    let words = inst.ty.bytes().div_ceil(4) as usize;
    match inst.op {
        Op::Const(_) | Op::Param | Op::Argument(_) | Op::AtMost(_) | Op::After | Op::Position => 0,
        Op::Math(_) => 64 * words,
        Op::Div | Op::Rem => 16 * words * words,
        Op::Mul => words * words,
        Op::Modular(op @ (Modular::Mul | Modular::Dot(_)), _) => op.arity() * words * words,
        _ => words,
    }
}

/// The greatest power of two that is at most `count`, or 1.
pub(super) fn floor_power(count: u64) -> u64 {
    1 << count.max(1).ilog2()
}
