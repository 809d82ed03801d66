//! Chooses how many lanes a loop gets, and how its last iterations run, from the [cost](super::cost) of its body.

use super::access::{Network, Pattern};
use super::cost::{Cost, Estimate};
use super::shape::Shapes;
use super::usage::Usage;
use super::{Counted, MAX_LANES};
use crate::ir::{Block, LoopKind, Op, Stmt};
use crate::target::Isa;

/// A loop is unrolled until a value of its widest type fills this many registers. That hides the latency of a
/// chain and the cost of the counter.
const UNROLLING: u32 = 4;
/// The size beyond which a body is unrolled less.
const LARGE: f32 = 1800.0;
/// A body of this size that needs a mask runs under it in every step, rather than being compiled twice.
const MASKED: f32 = 600.0;
/// The most bytes that a body may spill. With more it might not fit a kernel's stack, and stays scalar.
const MOST_SPILLED: u64 = 384 << 10;
/// How many registers of each limb a call should take, to amortise the call and passing its operands through
/// memory.
const CALLED_REGISTERS: u32 = 8;
/// The size beyond which the code between calls is unrolled less.
const BULKY: f32 = 50_000.0;

/// The vector loops that replace one scalar loop: a main loop, and then an epilogue.
pub struct Steps {
    /// The lanes of the main loop, if there is one. It runs while every lane has an iteration.
    pub full: Option<u8>,
    pub rest: Rest,
}

/// The epilogue, which runs the iterations that the main loop leaves.
pub enum Rest {
    /// The original loop.
    Scalar,
    /// A loop with this many lanes, of which those past the end are masked off. The second number is how many
    /// iterations are left to the original loop, since they cost less than a masked step.
    Masked(u8, u32),
    /// A loop with this many lanes, whose last step overlaps the one before. The original loop takes a range
    /// that is shorter than one step.
    Overlapping(u8),
    /// A loop with this many lanes for as long as all have an iteration, and then the original loop.
    Narrower(u8),
    /// Single steps, each with its distance from the end and its lanes.
    Straight(Vec<(u32, u8)>),
}

/// How to run a loop, unless it is better left scalar.
pub fn steps(shapes: &Shapes, counted: &Counted) -> Option<Steps> {
    let (body, length) = (counted.body, counted.length(shapes.context.func));
    if counted.kind == LoopKind::Lanes {
        return Some(Steps { full: length.map(|lanes| lanes as u8), rest: Rest::Scalar });
    }
    let is_repeatable = counted.kind == LoopKind::Repeatable;
    let estimate = |lanes| Estimate { shapes, lanes }.block(body, false);
    let (isa, usage) = (shapes.context.isa, Usage::of(shapes, body));
    let bytes = isa.vector_bytes();
    // A few spills cost less than waiting on one chain, and many less than half-empty registers.
    let fitting = |registers: u32| registers * bytes / usage.most_live.max(1);
    let single = (bytes / usage.widest).max(usage.least_lanes).clamp(2, MAX_LANES.into());
    let least = (bytes / usage.narrowest).min(fitting(2 * isa.registers())).max(single);
    let most = fitting(isa.registers() * 5 / 4);
    let wanted = (UNROLLING * bytes / usage.widest).min(most);
    let mut lanes = 1 << wanted.max(least).min(MAX_LANES.into()).ilog2();
    while u32::from(lanes) >= 2 * least && estimate(lanes).size > LARGE {
        lanes /= 2;
    }
    lanes = lanes.max(lanes_for_calls(shapes, &usage, body));
    if let Some(length) = length.filter(|&length| length.is_power_of_two() && length <= MAX_LANES.into()) {
        // One step saves the loop, which is worth it unless its values spill.
        if length <= most.max(lanes.into()).into() && estimate(length as u8).size <= LARGE {
            return Some(Steps { full: Some(length as u8), rest: Rest::Scalar });
        }
        lanes = lanes.min(length as u8);
    }
    let short = length.filter(|length| (2..=MAX_LANES.into()).contains(length)).map(|length| length as u32);
    lanes = short.map_or(lanes, |length| lanes.min(1 << length.ilog2()));
    let (vector, scalar) = (estimate(lanes), estimate(1));
    if vector.time + 2.0 >= (scalar.time + 2.0) * f32::from(lanes) || usage.spilled(lanes) > MOST_SPILLED {
        return None;
    }
    let is_even = length.is_some_and(|length| length % u64::from(lanes) == 0);
    let (can_mask, single) = (can_mask(shapes, body), single as u8);
    // Before AVX-512, a masked store takes as long as a dozen plain ones.
    // With it, a masked load is an instruction of its own.
    let has_costly_masks =
        isa < Isa::Avx512 || !can_mask || vector.size > MASKED && 8.0 * vector.accesses > vector.size;
    let overlaps = is_repeatable && has_costly_masks && vector.size <= 2.0 * LARGE;
    // A masked gather costs as much for one lane as for all, so a few last iterations are faster in scalar
    // code.
    let few = |lanes| {
        let step = estimate(lanes);
        if step.in_calls == 0.0 && 2.0 * step.accesses > step.time {
            (step.time / scalar.time).round() as u32
        } else {
            0
        }
    };
    let masked = |lanes| Rest::Masked(lanes, Some(few(lanes)).filter(|&few| few > 1).unwrap_or(0));
    let can_be_long = shapes.context.bounds[counted.limit] > MAX_LANES.into();
    let (has_full, rest) = match () {
        _ if is_even => (true, Rest::Scalar),
        _ if let Some(length) = length.filter(|&length| length >= lanes.into() && vector.size <= MASKED) => {
            (true, Rest::Straight(last_steps((length % u64::from(lanes)) as u32, is_repeatable)))
        }
        _ if overlaps => (can_be_long && lanes > single, Rest::Overlapping(single)),
        _ if !can_mask && lanes >= 32 && vector.size <= MASKED => (true, Rest::Narrower(single.min(16) / 2)),
        _ if !can_mask => (true, Rest::Scalar),
        _ if vector.size > MASKED => (false, masked(lanes)),
        _ => (can_be_long, masked(single)),
    };
    Some(Steps { full: has_full.then_some(lanes), rest })
}

/// The steps that take the last few iterations: one that overlaps the step before, or else one for each bit.
fn last_steps(left: u32, may_overlap: bool) -> Vec<(u32, u8)> {
    let left = if may_overlap { left.next_power_of_two() } else { left };
    let sizes = (0..=left.ilog2()).rev().map(|bit| 1 << bit).filter(|size| left & size != 0);
    sizes.map(|size| (left % (2 * size), size as u8)).collect()
}

/// The lanes that a body should have if it spends most of its time in calls, and else 1.
/// More lanes add no code to a call, but do to what lies between calls.
fn lanes_for_calls(shapes: &Shapes, usage: &Usage, body: &Block) -> u8 {
    let Some(limb) = usage.called else { return 1 };
    let mut lanes = (CALLED_REGISTERS * shapes.context.isa.vector_bytes() / limb).min(MAX_LANES.into()) as u8;
    let Cost { time, in_calls, .. } = Estimate { shapes, lanes }.block(body, false);
    if in_calls < time / 2.0 {
        return 1;
    }
    let per_lane = (time - in_calls) / f32::from(lanes);
    while lanes > 1 && (per_lane * f32::from(lanes) > BULKY || usage.spilled(lanes) > MOST_SPILLED) {
        lanes /= 2;
    }
    lanes
}

/// Whether every access of a body can be masked, so that the lanes past the end of the loop touch no memory.
fn can_mask(shapes: &Shapes, body: &Block) -> bool {
    let (func, isa) = (shapes.context.func, shapes.context.isa);
    let mut can_mask = isa >= Isa::Avx2;
    body.walk(&mut |stmt| {
        if let Stmt::Let(value) = *stmt
            && matches!(func[value].op, Op::Load(_) | Op::Store(_))
            && shapes.is_varying(value)
        {
            can_mask &= match shapes.pattern(value) {
                Pattern::Scattered => true,
                Pattern::Field(group, _) if group.network != Network::Unzip => false,
                _ => isa.can_mask(func.ty(value)),
            };
        }
    });
    can_mask
}
