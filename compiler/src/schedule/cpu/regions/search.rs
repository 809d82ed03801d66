//! Finds the regions of a loop's body.
//!
//! An *edge* is an operation that keeps an index from being affine: a comparison, a minimum, a division, a
//! bounds check. Each round assumes an outcome for the edges whose operand moves by one with the index, and
//! rebuilds the body without them. That may expose more edges for the next round. The outcome chosen is the
//! one that selects the value which moves with the index. If both arms of a select move, as in a
//! concatenation, each outcome gets a region.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use smallvec::smallvec;

use super::steps::{INDEX, addresses, gathers, loads, moving, steps, uses};
use crate::analysis::affine::{Bits, LEAST_PERIOD};
use crate::build::{Builder, Rewriter, Val, inline};
use crate::ir::{Func, Op, Stmt, Type, Value};

/// The most operations in a body that is compiled again, and in all its regions together.
const MOST_SIZE: [usize; 2] = [2000, 3000];
const MOST_REGIONS: usize = 8;
/// The most bodies that a search builds.
const MOST_ROUNDS: usize = 48;
/// If no select says which outcome is wanted, a constant limit up to this is taken to be near the start of
/// the loop, and any other limit near its end.
const NEAR_THE_START: u64 = 64;
/// A dividend below this has not wrapped since its quotient was found.
const MOST_DIVIDEND: u64 = 1 << 63;

/// The operations that are affine within each period of the index.
const PERIODIC: [Op; 6] = [Op::Div, Op::Rem, Op::Shr, Op::And, Op::Or, Op::Xor];

/// A simplified body, which equals the general one for the indices that satisfy some bounds.
#[derive(Clone)]
pub(super) struct Region {
    pub body: Func,
    /// What each round assumed, which is valid where the rounds before it hold. The function gives
    /// the index and the limit of each bound.
    rounds: Vec<(Func, Vec<BoundKind>)>,
}

/// The form of a bound: whether its index rises or falls by one each iteration, and whether it is to be above
/// or below the limit.
#[derive(Clone, Copy, PartialEq)]
struct BoundKind {
    rises: bool,
    is_above: bool,
}

/// An operation that an assumption removes.
#[derive(Clone, Copy)]
struct Edge {
    value: Value,
    /// Which operand moves.
    moving: usize,
    rises: bool,
    /// Whether the first operand is to be the lesser. `None` if both outcomes are likely.
    is_less: Option<bool>,
}

/// The regions in which a body has fewer gathers.
pub(super) fn regions(whole: &Func) -> Vec<Region> {
    let (mut found, mut pending) = (Vec::new(), vec![Region { body: whole.clone(), rounds: Vec::new() }]);
    if whole.size() > MOST_SIZE[0] || gathers(whole) == 0 {
        return found;
    }
    let (mut rounds, mut size) = (0, 0);
    while let Some(region) = pending.pop().filter(|_| found.len() < MOST_REGIONS && size < MOST_SIZE[1]) {
        let edges = if rounds < MOST_ROUNDS { edges(&region.body) } else { Vec::new() };
        let is_alone =
            region.rounds.is_empty() && matches!(edges[..], [only] if whole[only.value].op == Op::Lt);
        match edges.iter().find(|edge| edge.is_less.is_none() || is_alone) {
            Some(&edge) => pending.extend(
                [false, true].map(|is_less| region.assuming(&[Edge { is_less: Some(is_less), ..edge }])),
            ),
            None if !edges.is_empty() => pending.push(region.assuming(&edges)),
            None if gathers(&region.body) < gathers(whole) && region.is_safe(whole) => {
                size += region.body.size();
                found.push(region);
            }
            None => {}
        }
        rounds += 1;
    }
    found
}

impl Region {
    /// Whether its bounds depend on a parameter of the body.
    pub fn depends_on(&self, param: usize) -> bool {
        self.rounds.iter().any(|(func, _)| uses(func, param))
    }

    /// Its first stretch in a range, which may be empty. `arguments` gives those of the body at an index.
    pub fn stretch<'b>(
        &self,
        mut range: Range<Val<'b>>,
        arguments: impl Fn(Val<'b>) -> Vec<Val<'b>>,
    ) -> Range<Val<'b>> {
        for (func, kinds) in &self.rounds {
            for (k, kind) in kinds.iter().enumerate() {
                let operands = inline(range.start.builder, func, &arguments(range.start), |_, _| None);
                let [index, limit] =
                    [2 * k, 2 * k + 1].map(|k| if kind.is_above { !operands[k] } else { operands[k] });
                // Complements and mirroring reduce all four forms to one: a rising index that must be below
                // the limit. If it is not below yet, it will be once it wraps to 0.
                let index = if kind.rises != kind.is_above { index } else { limit - 1 - index };
                let (is_outside, room) = (index.ge(limit), range.end - range.start);
                let skipped = is_outside.select(-index, 0).min(room);
                let len = is_outside.select(limit, limit - index).min(room - skipped);
                range = range.start + skipped..range.start + skipped + len;
            }
        }
        range
    }

    /// Whether no load can run before the region's bounds are checked. That would happen to a load that moved
    /// with the index in the general body, if it is now part of a bound, or is now loop-invariant and so is
    /// hoisted.
    fn is_safe(&self, whole: &Func) -> bool {
        let moved = Vec::from_iter(loads(whole, 1, true));
        let in_bounds = self.rounds.iter().flat_map(|(func, _)| loads(func, 1, false));
        !in_bounds.chain(loads(&self.body, 2, false)).any(|load| moved.contains(&load))
    }

    /// The smaller region in which these edges also have their assumed outcomes.
    fn assuming(&self, edges: &[Edge]) -> Self {
        let (b, mut rounds) = (Builder::new(self.body.stage), self.rounds.clone());
        let (bounds, kinds): (Vec<_>, _) = settle(&b, &self.body, edges, false).1.into_iter().unzip();
        rounds.push((b.finish(bounds.as_flattened()), kinds));
        let b = Builder::new(self.body.stage);
        Self { body: b.finish(&settle(&b, &self.body, edges, true).0), rounds }
    }
}

/// Copies a body without some edges. Gives its results, and the index and the limit of each bound
/// that this assumes. Each is exact where those before it hold.
fn settle<'b>(
    b: &'b Builder,
    func: &Func,
    edges: &[Edge],
    has_effects: bool,
) -> (Vec<Val<'b>>, Vec<([Val<'b>; 2], BoundKind)>) {
    let params = b.params_of(func);
    let without_effect = |rewriter: &Rewriter<'b, '_>, value: Value| {
        func[value].op.has_effect().then(|| smallvec![rewriter.val(func[value].args[0])])
    };
    // The body as it is where the search for a stretch begins. That may be outside the region, so the
    // bounds that earlier rounds left on its values do not hold there.
    let mut first = Rewriter::new(b, func);
    let is_narrow = |edge: &Edge| func.ty(func[edge.value].args[0]).bits() < 64;
    if edges.iter().any(|edge| PERIODIC.contains(&func[edge.value].op) || is_narrow(edge)) {
        first.define_each(&func.params, &[&params[1..2], &params[1..]].concat());
        first.block(&func.body, &mut |first, value| match func[value].op {
            Op::AtMost(_) => Some(smallvec![first.val(func[value].args[0])]),
            _ => without_effect(first, value),
        });
    }
    let (mut copy, mut bounds) = (Rewriter::new(b, func), Vec::new());
    copy.define_each(&func.params, &params);
    let results = copy.block(&func.body, &mut |copy, value| {
        let Some(&Edge { moving, rises, is_less, .. }) = edges.iter().find(|edge| edge.value == value) else {
            return without_effect(copy, value).filter(|_| !has_effects);
        };
        let (op, args, is_less) =
            (func[value].op, copy.flatten::<Vec<_>>(&func[value].args), is_less == Some(true));
        let mut assume = |index, limit, is_above| {
            let bound = ([index, limit], BoundKind { rises, is_above });
            bounds.extend((!bounds.contains(&bound)).then_some(bound));
        };
        // With this bias, `u64`s are in the order of the operands.
        let ty = args[moving].ty();
        let bias = u64::from(ty.is_signed()) << (ty.bits() - 1);
        let mut index = args[moving].cast(Type::U64) + bias;
        if ty.bits() < 64 {
            // A `u64` that moves as the operand does, and equals it until that wraps.
            let start = first.val(func[value].args[moving]).cast(ty.signed()).cast(Type::U64) + bias;
            index = if rises { params[0] + (start - params[1]) } else { (start + params[1]) - params[0] };
            assume(index, index.like(1u64 << ty.bits()), false);
        }
        if op == Op::Cast {
            return Some(smallvec![(index - bias).cast(func.ty(value))]);
        }
        let (limit, is_above) = (args[1 - moving], is_less == (moving == 1));
        if matches!(op, Op::Div | Op::Rem) {
            let quotient = first.val(func[value].args[0]).min(MOST_DIVIDEND) / limit;
            let remainder = index - quotient * limit;
            assume(index, index.like(MOST_DIVIDEND), false);
            assume(remainder, limit.ge(LEAST_PERIOD).select(limit, 0), false);
            return Some(smallvec![if op == Op::Div { quotient } else { remainder }]);
        }
        if PERIODIC.contains(&op) {
            let start = first.val(func[value].args[moving]);
            let bits = Bits::of(op, limit.constant()).expect("it is an edge");
            let period = bits.period.map_or_else(|| limit & -limit, |period| index.like(period));
            assume(index - (start & -period), period.ge(LEAST_PERIOD).select(period, 0), false);
            let at_start = b.op(op, index.ty(), &[start, limit]);
            return Some(smallvec![if bits.keeps_low { index + (at_start - start) } else { at_start }]);
        }
        if matches!(op, Op::InBounds(_)) {
            assume(index, limit, false);
            return Some(smallvec![index]);
        }
        // Bounds are strict. If the outcome also holds for equal operands, the limit moves by one. It
        // saturates, which only leaves one index to the general body.
        let limit = limit.cast(Type::U64) + bias;
        let limit = match (op == Op::Eq || op == Op::Lt && is_less, is_above) {
            (true, _) => limit,
            (false, true) => limit.max(1) - 1,
            (false, false) => limit.min(u64::MAX - 1) + 1,
        };
        assume(index, limit, is_above);
        Some(smallvec![match op {
            Op::Lt | Op::Eq => b.bool(op == Op::Lt && is_less),
            _ => args[usize::from(is_less == (op == Op::Max))],
        }])
    });
    (results, bounds)
}

/// The edges for the next round, of the first kind that the body has: comparisons; minima and maxima;
/// divisions, masks and widening casts; bounds checks. Settling an earlier kind may remove the arms that hold
/// the later ones.
fn edges(func: &Func) -> Vec<Edge> {
    let (steps, preferences, addresses) = (steps(func, INDEX), preferences(func), addresses(func));
    let edge = |stmt: &Stmt| {
        let Stmt::Let(value) = *stmt else { return None };
        if let (Op::Cast, &[narrow], None) = (func[value].op, &func[value].args[..], steps[value]) {
            let step = steps[narrow].filter(|step| step.abs() == 1 && addresses.contains(value))?;
            let is_index = func.ty(value).is_int() && func.ty(value).bits() == 64;
            return is_index.then_some(Edge { value, moving: 0, rises: step == 1, is_less: Some(true) });
        }
        let (op, &[a, b]) = (func[value].op, &func[value].args[..]) else { return None };
        let (moving, step) = match (steps[a]?, steps[b]?) {
            (step @ (1 | -1), 0) => (0, step),
            (0, step @ (1 | -1)) => (1, step),
            _ => return None,
        };
        let constant = func.constant([b, a][moving]);
        let is_usually_less = constant.is_some_and(|limit| limit <= NEAR_THE_START) == (moving == 1);
        let is_less = match op {
            Op::Lt => preferences[value].map_or(Some(is_usually_less), Preference::outcome),
            Op::Min | Op::Max => Some((moving == 0) == (op == Op::Min)),
            _ if PERIODIC.contains(&op) && func.ty(a) != Type::U64 => return None,
            Op::Div | Op::Rem if moving == 1 || constant.is_some_and(|period| period < LEAST_PERIOD) => {
                return None;
            }
            Op::Shr | Op::InBounds(_) if moving == 1 => return None,
            Op::Shr | Op::And | Op::Or | Op::Xor
                if !addresses.contains(value) || Bits::of(op, constant).is_none() =>
            {
                return None;
            }
            _ => Some(is_usually_less),
        };
        Some(Edge { value, moving, rises: step == 1, is_less })
    };
    let round = |edge: &Edge| match func[edge.value].op {
        Op::Lt | Op::Eq => Some(0),
        Op::Min | Op::Max => Some(1),
        Op::Cast => Some(2),
        Op::InBounds(_) => Some(3),
        op => PERIODIC.contains(&op).then_some(2),
    };
    let mut found = Vec::from_iter(func.body.stmts.iter().filter_map(edge));
    let first = found.iter().filter_map(round).min();
    found.retain(|edge| first.is_some() && round(edge) == first);
    found
}

/// The outcome of a test that makes its selects choose values which move with the index.
#[derive(Clone, Copy, PartialEq)]
enum Preference {
    Outcome(bool),
    Both,
}

impl Preference {
    fn outcome(self) -> Option<bool> {
        if let Preference::Outcome(outcome) = self { Some(outcome) } else { None }
    }
}

fn preferences(func: &Func) -> SecondaryMap<Value, Option<Preference>> {
    let (moving, mut preferences) = (moving(func, 1), SecondaryMap::<Value, Option<Preference>>::new());
    // The first arm of a branch is taken to be the common one.
    func.body.walk(&mut |stmt| {
        if let Stmt::If(branch) = stmt {
            preferences[branch.test] = Some(Preference::Outcome(true));
        }
    });
    for (value, inst) in func.insts.iter().rev() {
        let (preferred, tests) = match (inst.op, preferences[value]) {
            (Op::Select, _) => match [1, 2].map(|k| moving.contains(inst.args[k])) {
                [false, false] => continue,
                [true, true] => (Preference::Both, 1),
                [yes, _] => (Preference::Outcome(yes), 1),
            },
            (Op::Not, Some(preferred)) => {
                (preferred.outcome().map_or(preferred, |outcome| Preference::Outcome(!outcome)), 1)
            }
            // A conjunction usually describes the interior and a disjunction the border, so prefer the
            // interior.
            (Op::And | Op::Or, Some(_)) => (Preference::Outcome(inst.op == Op::And), 2),
            _ => continue,
        };
        for &test in &inst.args[..tests] {
            preferences[test] = Some(
                preferences[test].filter(|&other| other != preferred).map_or(preferred, |_| Preference::Both),
            );
        }
    }
    preferences
}
