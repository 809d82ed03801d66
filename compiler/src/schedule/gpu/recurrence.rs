//! The shader of a recurrence. An invocation takes a row.
//!
//! A dispatch takes only a *window* of the columns, which bounds its time and what it must bind. Between
//! dispatches, the state waits in the outputs that will hold the final state.

use super::shader::{Arg, Shader};
use crate::build::Val;
use crate::ir::{Access, LoopKind, Memory};
use crate::kernel::Kernel;

/// The most columns in a window, and the most operations. A software driver cuts long loops short.
const MOST_LEN: u64 = 2048;
const MOST_COST: u64 = 1 << 17;
/// The most columns if a step or an element has a loop of its own.
const MOST_LOOPING_LEN: u64 = 16;

/// The longest window of a kernel.
pub(super) fn window_len(kernel: &Kernel) -> u64 {
    (MOST_COST / kernel.cost() as u64).clamp(1, if kernel.has_loop() { MOST_LOOPING_LEN } else { MOST_LEN })
}

pub(super) fn build<'b>(shader: Shader<'b>) {
    let (b, kernel, axes) = (shader.b, &shader.schedule.kernel, &shader.schedule.variant.kernel.axes);
    let offset = shader.group_id() * shader.schedule.workgroup_size() + shader.local_id();
    let [start, end] = [2, 1].map(|back| shader.extent(kernel.argument_count - back));
    let (row, columns) = (shader.first() + shader.index(offset), shader.extent(Kernel::COLUMNS));
    let minor = axes.extents[axes.major()..axes.parallel]
        .iter()
        .fold(row.like(1), |count, &extent| count * shader.extent(extent));
    let position = |column: Val<'b>| (row / minor * columns + column) * minor + row % minor;
    let observe = |values: &[Val<'b>], column: Val<'b>| {
        shader.observe(
            values,
            offset * (end - start).max(1).cast(offset.ty()) + (column - start).cast(offset.ty()),
        )
    };
    let states = || {
        (0..).zip(kernel.outputs()).skip(kernel.stored).map(|(k, ty)| (Access::of(Memory::Output(k), ty), ty))
    };
    b.when(offset.lt(shader.arg(Arg::Count)), || {
        let first = || kernel.first_state(b, |op| shader.place(position(start), row, start).locate(op));
        let state =
            b.branch(start.equals(0), first, || states().map(|(cell, ty)| b.load(cell, ty, row)).collect());
        let observed = observe(&state, start);
        let last = b.count(
            LoopKind::Bounded,
            start..end,
            if kernel.combiner_loops() { &state } else { &observed },
            |column, state| {
                let place = shader.place(position(column), row, column);
                let [results, next] = kernel.step(
                    b,
                    [state, &kernel.element(b, place)],
                    |op| place.locate(op),
                    |results| observe(results, column),
                );
                results
                    .into_iter()
                    .enumerate()
                    .for_each(|(k, result)| shader.store(k, position(column), result));
                next
            },
        );
        states().zip(last).for_each(|((cell, _), value)| b.store(cell, row, value));
    });
}
