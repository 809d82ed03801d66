//! Tapes and checkpoints: stacks of arrays that a counted loop fills one slot at a time. A stack is an
//! ordinary array with one more axis, which the loop updates in place.

use crate::autodiff::write::{constant, positions, scalar, scalars, tabulate, upper_bound, zeros};
use crate::expand::writer::{Import, Writer, array};
use crate::graph::{Collisions, Column, Flow, Node, View};
use crate::ir::Type;

/// Gives the next state from the number of the step, the state, and the arrays from outside.
pub(super) type LoopBody<'f> = &'f dyn Fn(&mut Writer, Column, &[View], &[View]) -> Vec<View>;

pub(super) fn imported(w: &mut Writer, import: &mut Import, views: &[View]) -> Vec<View> {
    views.iter().map(|view| import.view(w, view)).collect()
}

/// The state after `count` steps.
pub(super) fn repeat(
    w: &mut Writer,
    count: Column,
    state: &[View],
    outside: &[View],
    step: LoopBody,
) -> Vec<View> {
    let (last, first) = (state.len(), [state, &[scalars(&[constant(w, 0)])]].concat());
    let test = |w: &mut Writer, state: &[View], import: &mut Import| {
        let count = import.column(w, count, true);
        vec![scalars(&[scalar(w, &[state[last].columns[0], count], |_, x| x[0].lt(x[1]))])]
    };
    let body = |w: &mut Writer, state: &[View], import: &mut Import| {
        let (number, outside) = (state[last].columns[0], imported(w, import, outside));
        [step(w, number, &state[..last], &outside), vec![scalars(&[scalar(w, &[number], |_, x| x[0] + 1)])]]
            .concat()
    };
    w.control(Flow::Loop, &first, [&test, &body])[..last].to_vec()
}

/// The same where `count` is usually 0. The step is compiled only if it is not.
pub(super) fn repeat_rarely(
    w: &mut Writer,
    count: Column,
    state: &[View],
    outside: &[View],
    step: LoopBody,
) -> Vec<View> {
    let has_none = scalars(&[scalar(w, &[count], |_, x| x[0].equals(0))]);
    let rare = |w: &mut Writer, _: &[View], import: &mut Import| {
        let (count, state, outside) =
            (import.column(w, count, true), imported(w, import, state), imported(w, import, outside));
        repeat(w, count, &state, &outside, step)
    };
    w.control(Flow::Fallback, &[has_none], [&|w, _, import| imported(w, import, state), &rare])
}

/// Room for `count` arrays, whose extents are at most these.
pub(super) fn stack(w: &mut Writer, count: Column, extents: &[Column], types: &[Type]) -> View {
    let shape = Vec::from_iter([count].iter().chain(extents).map(|&extent| upper_bound(w, extent)));
    zeros(w, &shape, types)
}

/// A stack with an array in one of its slots.
pub(super) fn push(w: &mut Writer, stack: &View, slot: Column, values: &View) -> View {
    if values.columns.is_empty() {
        return stack.clone();
    }
    let places = positions(w, &stack.shape);
    let input = array(&values.shape, &[&peek(w, &places, slot, &values.shape).columns, &values.columns]);
    let base = w.flattened(stack);
    array(
        &stack.shape,
        &[&w.add(Node::Scatter { input, base, combine: None, collisions: Collisions::Never })],
    )
}

/// The array of this shape in a slot.
pub(super) fn peek(w: &mut Writer, stack: &View, slot: Column, shape: &[Column]) -> View {
    tabulate(w, shape, |s, at| s.at(stack, &[&[s.scalar(slot)], at].concat()))
}
