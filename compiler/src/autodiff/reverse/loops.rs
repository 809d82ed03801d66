//! The reverse rule of a loop over arrays: its steps write a tape, and a second loop reads that backwards.
//!
//! A first run measures the tape. Dead code elimination keeps only the part of that run which decides the
//! number of steps and the shapes: for a counted loop, just the counter.
//!
//! If the tape would take much of the memory budget, the steps are cut into about √n *segments*. Only the
//! last is taped at first. Each earlier one runs again from a checkpoint of the state when the backward loop
//! reaches it.

use super::step::{Cotangent, Formula, Instance, Step};
use super::tape::{imported, peek, push, repeat, repeat_rarely, stack};
use super::{Pull, Terms, dense};
use crate::autodiff::nodes::{arrays, control_inputs, flat, inlined, places, state_places};
use crate::autodiff::write::{constant, scalar, scalars, zeros};
use crate::build::Val;
use crate::expand::writer::{Import, Writer, array};
use crate::graph::{Column, Control, Flow, Node, Shape, View, joined};
use crate::ir::Type;

/// One tape may take the memory budget divided by this.
const SHARE_OF_BUDGET: u64 = 4;
/// The most bytes of tape for a step that has only maps. Running those again is faster than writing and
/// reading a longer tape.
const MOST_FOR_MAPS: u64 = 1 << 25;

/// A loop that has run forward.
pub(super) struct Reversal {
    step: Step,
    /// The operands of the loop, the number of steps in a segment, and then the greatest extents of each
    /// saved array.
    outside: Vec<View>,
    /// The number of segments before the last, and the number of steps in the last.
    earlier: Column,
    last: Column,
    tapes: Vec<View>,
    /// Two stacks for each array of the state, with its extents and its elements at the start of each earlier
    /// segment.
    checkpoints: Vec<View>,
    results: Vec<View>,
}

/// Where the three parts of [`Reversal::outside`] start.
const OPERANDS: usize = 0;
const PERIOD: usize = 1;
const LIMITS: usize = 2;

impl Reversal {
    /// Adds the forward loop with its tapes, and gives its columns. `shapes` has the shape of each input that
    /// varies, and `varied` a flag for each column.
    pub fn forward(
        w: &mut Writer,
        control: &Control,
        shapes: &[Option<Shape>],
        varied: &[bool],
        memory_budget: u64,
    ) -> (Vec<Column>, Self) {
        let step = Step::of(w, control, shapes, varied, memory_budget);
        let inputs = control_inputs(control);
        let first = arrays(control, &Vec::from_iter(state_places(control).map(|place| inputs[place])));
        let (results, count, mut limits) = measured(w, control, &step, &first);
        let of_state = limits.split_off(step.saved.len());
        let period = period(w, &step, count, &limits, memory_budget);
        let earlier = scalar(w, &[count, period], |_, x| (x[0].max(1) - 1) / x[1]);
        let last = scalar(w, &[count, earlier, period], |_, x| x[0] - x[1] * x[2]);
        let outside = [vec![step.outside.clone(), scalars(&[period])], limits].concat();
        let mut this =
            Self { step, outside, earlier, last, tapes: Vec::new(), checkpoints: Vec::new(), results };
        if !this.step.saved.is_empty() {
            let mut state = first.clone();
            for (view, limits) in first.iter().zip(&of_state) {
                state.push(stack(w, earlier, &[], &w.types(&view.shape)));
                state.push(stack(w, earlier, &limits.columns, &w.types(&view.columns)));
            }
            let mut state =
                repeat_rarely(w, earlier, &state, &this.outside, &|w, segment, state, outside| {
                    let (state, checkpoints) = state.split_at(first.len());
                    let parts = state.iter().flat_map(|view| [scalars(&view.shape), view.clone()]);
                    let checkpoints = Vec::from_iter(
                        checkpoints.iter().zip(parts).map(|(stack, part)| push(w, stack, segment, &part)),
                    );
                    let untaped = |w: &mut Writer, _, state: &[View], outside: &[View]| {
                        advanced(w, &this.step, state, &outside[OPERANDS]).1
                    };
                    [repeat(w, outside[PERIOD].columns[0], state, outside, &untaped), checkpoints].concat()
                });
            this.checkpoints = state.split_off(first.len());
            (this.results, this.tapes) = this.taped(w, last, &state, &this.outside);
        }
        (flat(&joined(&this.results)), this)
    }

    /// The state after `count` more steps, and their tapes.
    fn taped(
        &self,
        w: &mut Writer,
        count: Column,
        state: &[View],
        outside: &[View],
    ) -> (Vec<View>, Vec<View>) {
        let Step { saved, graph, .. } = &self.step;
        let tapes = saved
            .iter()
            .zip(&outside[LIMITS..])
            .map(|(view, limits)| stack(w, count, &limits.columns, &[graph.ty(view.columns[0])]));
        let both = Vec::from_iter(state.iter().cloned().chain(tapes));
        let mut last = repeat(w, count, &both, outside, &|w, slot, both, outside| {
            let (instance, next) = advanced(w, &self.step, &both[..state.len()], &outside[OPERANDS]);
            next.into_iter()
                .chain(
                    both[state.len()..]
                        .iter()
                        .zip(saved)
                        .map(|(tape, view)| push(w, tape, slot, &instance.view(view))),
                )
                .collect()
        });
        let tapes = last.split_off(state.len());
        (last, tapes)
    }

    /// The cotangents before a segment of `count` steps, from those after it.
    fn reversed(
        &self,
        w: &mut Writer,
        [segment, count]: [Column; 2],
        adjoints: &[View],
        outside: &[View],
        tapes: &[View],
    ) -> Vec<View> {
        let (step, first) =
            (&self.step, scalar(w, &[segment, outside[PERIOD].columns[0]], |_, x| x[0] * x[1]));
        let outside = [&[outside[OPERANDS].clone(), scalars(&[first, count])], tapes].concat();
        repeat(w, count, adjoints, &outside, &|w, number, adjoints, outside| {
            let (&[first, count], tapes) = (&outside[1].columns[..], &outside[2..]) else {
                unreachable!("there are two")
            };
            let slot = scalar(w, &[count, number], |_, x| x[0] - 1 - x[1]);
            let (time, mut instance) =
                (scalar(w, &[first, slot], |_, x| x[0] + x[1]), Instance::new(step, &outside[0]));
            step.adjoints
                .iter()
                .zip(adjoints)
                .for_each(|(own, view)| instance.define(&[own.after], &view.columns));
            let start = |parameter: Column| step.start(parameter, &outside[0]);
            instance.complete(w, |w, instance, column| match step.formulas.get(&column) {
                Some(&Formula::Equal(other)) => instance.get(other),
                Some(Formula::Stepping(0)) => Some(start(column)),
                Some(&Formula::Stepping(by)) => {
                    Some(scalar(w, &[start(column), time], |_, x| x[0] + x[1].cast(x[0].ty()) * by))
                }
                Some(&Formula::Settled(later)) => {
                    Some(scalar(w, &[time, start(column), instance.get(later)?], |_, x| {
                        x[0].equals(0).select(x[1], x[2])
                    }))
                }
                None => {
                    let (view, tape) =
                        step.saved.iter().zip(tapes).find(|(view, _)| view.columns[0] == column)?;
                    Some(peek(w, tape, slot, &instance.view(&array(&view.shape, &[])).shape).columns[0])
                }
            });
            step.adjoints.iter().map(|own| instance.view(&own.before)).collect()
        })
    }

    /// The cotangents with which the backward loop starts: those of the last state, and zeros for the other
    /// inputs.
    fn last_cotangents(&self, w: &mut Writer, pull: Pull) -> Vec<View> {
        let (step, Node::Control(control)) = (&self.step, pull.node) else { unreachable!("it is a loop") };
        let (given, results) = (Instance::new(step, &step.outside), Vec::from_iter(state_places(control)));
        Vec::from_iter(step.adjoints.iter().map(|Cotangent { place, after, before }| {
            let own = results.iter().position(|own| own == place);
            let shape = match own {
                Some(k) => self
                    .results
                    .iter()
                    .find(|view| view.columns.contains(&pull.results[k]))
                    .expect("it is in an array")
                    .shape
                    .clone(),
                None => given.view(&array(&before.shape, &[])).shape,
            };
            match own.and_then(|k| pull.cotangents[k]) {
                Some(cotangent) => array(&shape, &[&[cotangent]]),
                None => zeros(w, &shape, &[step.graph.ty(*after)]),
            }
        }))
    }

    /// The state at the start of an earlier segment, from its checkpoint.
    fn restored(&self, w: &mut Writer, checkpoints: &[View], segment: Column, operands: &View) -> Vec<View> {
        let step = &self.step;

        Vec::from_iter(checkpoints.chunks(2).zip(&step.state).map(|(stacks, own)| {
            let extent = |(&own, kept): (&Column, Column)| {
                if step.is_invariant(own) { step.start(own, operands) } else { kept }
            };
            let shape =
                Vec::from_iter(own.shape.iter().zip(peek(w, &stacks[0], segment, &[]).columns).map(extent));
            peek(w, &stacks[1], segment, &shape)
        }))
    }

    /// Adds the backward loops: over the last segment from its tape, and then over each earlier one, which is
    /// taped first.
    pub fn backward(&self, w: &mut Writer, pull: Pull) -> Terms {
        let (step, adjoints) = (&self.step, self.last_cotangents(w, pull));
        let mut adjoints = self.reversed(w, [self.earlier, self.last], &adjoints, &self.outside, &self.tapes);
        if !step.saved.is_empty() {
            let outside = [&self.outside[..], &self.checkpoints, &[scalars(&[self.earlier])]].concat();
            adjoints =
                repeat_rarely(w, self.earlier, &adjoints, &outside, &|w, number, adjoints, outside| {
                    let (outside, [checkpoints @ .., earlier]) = outside.split_at(self.outside.len()) else {
                        unreachable!("it has the count")
                    };
                    let (segment, period) = (
                        scalar(w, &[earlier.columns[0], number], |_, x| x[0] - 1 - x[1]),
                        outside[PERIOD].columns[0],
                    );
                    let state = self.restored(w, checkpoints, segment, &outside[OPERANDS]);
                    let tapes = self.taped(w, period, &state, outside).1;
                    self.reversed(w, [segment, period], adjoints, outside, &tapes)
                });
        }
        let mut cotangents = vec![None; pull.varied.len()];
        step.adjoints
            .iter()
            .zip(adjoints)
            .for_each(|(own, view)| cotangents[own.place] = Some(view.columns[0]));
        dense(cotangents)
    }
}

/// Adds one forward step. Gives its values, and the next state.
fn advanced<'s>(w: &mut Writer, step: &'s Step, state: &[View], outside: &View) -> (Instance<'s>, Vec<View>) {
    let mut instance = Instance::new(step, outside);
    step.state.iter().zip(state).for_each(|(own, view)| instance.define(&flat(own), &flat(view)));
    instance.complete(w, |_, _, _| None);
    let next = step.next.iter().map(|view| instance.view(view)).collect();
    (instance, next)
}

/// Runs the loop as it is. Gives its results, its number of steps, and the greatest extents of each saved
/// array and then of each array of the state.
fn measured(
    w: &mut Writer,
    control: &Control,
    step: &Step,
    first: &[View],
) -> (Vec<View>, Column, Vec<View>) {
    let (places, zero) = (places(w.builder.graph(), control), constant(w, 0));
    let watched = || step.saved.iter().chain(&step.state);
    let counts =
        [1].into_iter().chain(watched().map(|view| view.shape.len())).map(|rank| scalars(&vec![zero; rank]));
    let test = |w: &mut Writer, state: &[View], import: &mut Import| {
        let outside = import.view(w, &step.outside);
        let mut inputs = [&outside.shape[..control.scalars.len()], &outside.columns].concat();
        state_places(control)
            .zip(flat(&joined(&state[..first.len()])))
            .for_each(|(place, column)| inputs[place] = column);
        vec![scalars(&inlined(w.builder, &control.bodies[0].graph, &|node| inputs[places[node]]))]
    };
    let body = |w: &mut Writer, state: &[View], import: &mut Import| {
        let ((state, counts), outside) =
            (state.split_at(first.len()), imported(w, import, std::slice::from_ref(&step.outside)));
        let (instance, mut next) = advanced(w, step, state, &outside[0]);
        next.push(scalars(&[scalar(w, &counts[0].columns, |_, x| x[0] + 1)]));
        for (view, limits) in watched().zip(&counts[1..]) {
            let greater =
                |(&extent, &limit): (&Column, &Column)| scalar(w, &[extent, limit], |_, x| x[0].max(x[1]));
            next.push(scalars(&Vec::from_iter(
                instance.view(view).shape.iter().zip(&limits.columns).map(greater),
            )));
        }
        next
    };
    let mut results =
        w.control(Flow::Loop, &Vec::from_iter(first.iter().cloned().chain(counts)), [&test, &body]);
    let mut counts = results.split_off(first.len());
    (results, counts.remove(0).columns[0], counts)
}

/// The number of steps in a segment, which is at least 1.
fn period(w: &mut Writer, step: &Step, count: Column, limits: &[View], memory_budget: u64) -> Column {
    let is_light =
        step.graph.nodes.values().all(|node| !node.takes_whole_rows() && !matches!(node, Node::Fold { .. }));
    let most = (memory_budget / SHARE_OF_BUDGET).min(if is_light { MOST_FOR_MAPS } else { u64::MAX });
    scalar(w, &[count], |s, x| {
        // The sizes are multiplied as floats, which cannot wrap.
        let bytes = step.saved.iter().zip(limits).fold(s.b.float(Type::F32, 0.0), |total, (view, limits)| {
            let element = total.like(step.graph.ty(view.columns[0]).bytes());
            total
                + limits
                    .columns
                    .iter()
                    .fold(element, |size: Val, &limit| size * s.scalar(limit).cast(Type::F32))
        });
        let (count, steps) = (x[0].max(1), x[0].cast(Type::F32));
        (bytes * steps).le(most as f64).select(count, steps.sqrt().cast(Type::U64) + 1)
    })
}
