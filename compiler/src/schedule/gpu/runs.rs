//! Lets an invocation move a *run* of consecutive elements in one access of up to 16 bytes.
//!
//! A schedule names the elements of a run with [`in_run`]. A column that is reached so becomes an
//! array of *cells* of a run each. A shader declares a binding with one type, so every other access
//! to that column picks its element from a cell.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use super::Schedule;
use super::pieces::{Layout, Placement, switch};
use crate::build::{Val, rewrite};
use crate::ir::{Access, Func, Memory, Op, Type, Value};
use crate::kernel::Kernel;

/// The widest access of a shader, in bytes.
pub const CELL_BYTES: u32 = 16;

/// The index of element `k` of the run of `len` elements that starts at `start`, a multiple of `len`.
pub(super) fn in_run<'b>(start: Val<'b>, len: u32, k: Val<'b>) -> Val<'b> {
    (start & -i64::from(len)) + k.cast(start.ty())
}

/// How a kernel walks its columns.
pub(super) struct Streams {
    /// The size of the widest element that it loads or stores at its own position, if there is any.
    pub widest: Option<u32>,
    /// Whether it has other loads that move with the position. Those coalesce best, if at all, while
    /// neighbouring invocations take neighbouring elements.
    pub has_others: bool,
}

impl Streams {
    pub fn of(kernel: &Kernel) -> Self {
        let (func, mut moving) = (&kernel.element, EntitySet::new());
        let widest = kernel.outputs().take(kernel.stored).map(Type::bytes).max();
        let mut streams = Self { widest, has_others: false };
        for (value, inst) in &func.insts {
            let moves = inst.args.iter().any(|&arg| moving.contains(arg));
            match inst.op {
                Op::Load(_) if is_position(func, inst.args[0]) => {
                    streams.widest = streams.widest.max(Some(inst.ty.bytes()));
                    moving.insert(value);
                }
                Op::Load(_) => streams.has_others |= moves,
                Op::Position | Op::Column | Op::Param => _ = moving.insert(value),
                Op::Coord(axis) if kernel.axes.inner().contains(&axis.into()) => _ = moving.insert(value),
                _ if moves => _ = moving.insert(value),
                _ => {}
            }
        }
        streams
    }
}

fn is_position(func: &Func, mut index: Value) -> bool {
    while matches!(func[index].op, Op::AtMost(_) | Op::InBounds(_)) {
        index = func[index].args[0];
    }
    func[index].op == Op::Position
}

/// `func` with cells for the columns that it reaches in runs.
pub(crate) fn lower(func: Func, schedule: &Schedule, layout: &Layout) -> Func {
    if schedule.tiling.run == 1 {
        return func;
    }
    let sizes = cell_sizes(&func, schedule, layout);
    rewrite(&func, func.stage, |b, inst, args| {
        let access = inst.op.access()?;
        let stride = *sizes.get(&access.memory)?;
        let (index, count) = (args[0], u32::from(stride / access.stride));
        let touch = |cell, k: u32| {
            let access = Access { stride, offset: access.stride * k as u16, ..access };
            match inst.op {
                Op::Load(_) => b.load(access, inst.ty, cell),
                _ => b.op(Op::Store(access), inst.ty, &[cell, args[1]]),
            }
        };
        if let Some(k) = place_in_run(&func, inst.args[0], count) {
            return Some(touch(run_start(index, k) >> count.ilog2(), k));
        }
        let (cell, k) = (index >> count.ilog2(), index.cast(Type::U32) & (count - 1));
        if inst.op.has_effect() {
            switch(b, k, 0..count, &|k| {
                touch(cell, k);
                Vec::new()
            });
            // Nothing uses the value of a store.
            return Some(index);
        }
        Some(pick(Access { stride, ..access }, inst.ty, cell, k))
    })
}

/// The bytes in a cell of each column that has cells.
fn cell_sizes(func: &Func, schedule: &Schedule, layout: &Layout) -> FxHashMap<Memory, u16> {
    let (kernel, types) = (&schedule.kernel, Vec::from_iter(schedule.column_types()));
    // Only in a map does an invocation own every cell that it stores to.
    let stores_cells =
        kernel.scatter.is_none() && (kernel.folds.is_empty() || schedule.gpu().has_component_stores);
    let mut sizes = FxHashMap::default();
    for inst in func.insts.values() {
        let Some(Access { memory, stride, .. }) = inst.op.access() else { continue };
        let column = match memory {
            Memory::Input(input) => input as usize,
            // Less than a word is stored atomically, and atomics have no vectors.
            Memory::Output(output) if stores_cells && stride >= 4 => kernel.inputs.len() + output as usize,
            _ => continue,
        };
        let size = (types[column].bytes() * schedule.tiling.run).min(CELL_BYTES);
        let count = size / u32::from(stride);
        let fits = stride.is_power_of_two() && size >= 4 && count > 1;
        // A copy in a pack may start anywhere, and with several pieces each store is in a branch of its own.
        let is_input = column < kernel.inputs.len();
        let is_plain =
            matches!(&layout.0[column], Placement::Pieces(bindings) if is_input || bindings.len() == 1);
        if fits && is_plain && place_in_run(func, inst.args[0], count).is_some() {
            sizes.insert(memory, size as u16);
        }
    }
    sizes
}

/// The remainder of `index` by `count`, if [`in_run`] has made it known.
fn place_in_run(func: &Func, index: Value, count: u32) -> Option<u32> {
    let inst = &func[index];
    let constant = || func.constant(inst.args[1]).map(|bits| bits as u32);
    match inst.op {
        Op::AtMost(_) => place_in_run(func, inst.args[0], count),
        Op::Cast if func.ty(inst.args[0]) == Type::U32 => place_in_run(func, inst.args[0], count),
        Op::And => constant()?.is_multiple_of(count).then_some(0),
        Op::Add if func[inst.args[0]].op == Op::And => {
            Some((place_in_run(func, inst.args[0], count)? + constant()? % count) % count)
        }
        _ => None,
    }
}

/// `index - k`, written in the same way for all the elements of a cell, so that CSE merges their addresses.
fn run_start(mut index: Val, k: u32) -> Val {
    while matches!(index.op(), Op::AtMost(_)) || index.op() == Op::Cast && index.arg(0).ty() == Type::U32 {
        index = index.arg(0);
    }
    index - k
}

/// Element `k` of a cell, where `k` is known only at run time.
fn pick<'b>(cells: Access, ty: Type, cell: Val<'b>, k: Val<'b>) -> Val<'b> {
    let (per_word, part) = (super::per_word(ty), if ty.bytes() < 4 { Type::U32 } else { ty });
    let load = |j: u32| cell.builder.load(Access { offset: (j * part.bytes()) as u16, ..cells }, part, cell);
    let wanted = k >> per_word.ilog2();
    let parts = 1..u32::from(cells.stride) / part.bytes();
    let picked = parts.fold(load(0), |earlier, j| wanted.equals(j).select(load(j), earlier));
    let field = || picked >> ((k & (per_word - 1)) * (8 * ty.bytes()));
    match ty {
        Type::Bool => (field() & 1).differs(0),
        _ if per_word > 1 => field().cast(ty),
        _ => picked,
    }
}
