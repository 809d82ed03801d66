//! Computes once what neighbouring elements have in common.
//!
//! An element may do costly work on `index / 4`, and then pick its part by `index % 4`, as a random
//! number does with its block of Philox. Or it may load from `index / 2`, as upsampling does. Lanes
//! along the index would all repeat that work, or gather. Here a loop of its own runs over the quotients,
//! with a copy of the work for each remainder. CSE merges the copies, and their results go side by side
//! into scratch space, where the elements' loop reads them.

use std::ops::Range;

use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::smallvec;

use super::batch::Cells;
use super::loops::{Loops, up_to};
use crate::build::{Rewriter, Val, bounds};
use crate::ir::{Func, Op, Stmt, Type, Value};
use crate::kernel::Axes;

/// The most low bits of an index that are unrolled.
const MOST_BITS: u32 = 2;
/// The fewest shared operations that repay a trip through scratch space, for each value that takes that trip.
const LEAST_WORK: usize = 20;
/// The operations that a gather is worth.
const GATHER_WORK: usize = 2 * LEAST_WORK;
/// The most operations that are copied for each remainder.
const MOST_WORK: usize = 1000;
/// The elements in a batch, and the fewest for which it is worth making one.
const BATCH_LEN: u64 = 1024;
const LEAST_LEN: u64 = 16;

/// How a value depends on the index of the loop.
#[derive(Clone, Copy, Default, PartialEq)]
enum Class {
    /// Not at all.
    Invariant,
    /// It is the index plus something invariant.
    Offset,
    /// Through these low bits of the dividend, and perhaps through its quotient. It cannot fail,
    /// and loads only by the quotient.
    Periodic { bits: u64, has_quotient: bool },
    #[default]
    Other,
}

/// The work that the elements of a function share.
pub(super) struct SharedWork<'f> {
    func: &'f Func,
    classes: SecondaryMap<Value, Class>,
    dividend: Value,
    /// The divisor is 2 to this power.
    shift: u32,
    /// The values that the rest of the function takes from it.
    results: Vec<Value>,
}

/// A quotient by a power of two as its dividend and `Ok(shift)`, or some low bits as that and `Err(mask)`.
fn as_division(func: &Func, value: Value) -> Option<(Value, Result<u32, u64>)> {
    let (inst, &[dividend, operand]) = (&func[value], &func[value].args[..]) else { return None };
    let part = match (inst.op, func.constant(operand).filter(|_| inst.ty == Type::U64)?) {
        (Op::Shr, amount @ 1..64) => Ok(amount as u32),
        (Op::Div, divisor @ 2..) if divisor.is_power_of_two() => Ok(divisor.ilog2()),
        (Op::And, mask) => Err(mask),
        (Op::Rem, divisor) if divisor.is_power_of_two() => Err(divisor - 1),
        _ => return None,
    };
    Some((dividend, part))
}

/// The instructions outside all branches and loops.
fn outermost(func: &Func) -> impl Iterator<Item = Value> {
    func.body.stmts.iter().filter_map(|stmt| if let Stmt::Let(value) = *stmt { Some(value) } else { None })
}

impl<'f> SharedWork<'f> {
    /// The shared work of a function whose first parameter is the index, if there is enough to pay.
    pub fn of(func: &'f Func) -> Option<Self> {
        Self::along(func, &|_| false)
    }

    /// The same for a kernel's element, with lanes along an axis.
    pub fn of_element(element: &'f Func, axes: &Axes, axis: usize) -> Option<Self> {
        Self::along(element, &|op| axes.of(op).last() == Some(&axis))
    }

    fn along(func: &'f Func, is_index: &dyn Fn(Op) -> bool) -> Option<Self> {
        let mut classes = SecondaryMap::new();
        for (k, &param) in func.params.iter().enumerate() {
            classes[param] = if k == 0 { Class::Offset } else { Class::Invariant };
        }
        for value in outermost(func) {
            let (op, args) = (func[value].op, &func[value].args);
            let count = |class| args.iter().filter(|&&arg| classes[arg] == class).count();
            classes[value] = match (op, count(Class::Offset), args.len() - count(Class::Invariant)) {
                _ if is_index(op) => Class::Offset,
                (Op::Add | Op::AtMost(_), 1, 1) => Class::Offset,
                (_, _, 0) if op.is_pure() && !op.can_fault() => Class::Invariant,
                _ => Class::Other,
            };
        }
        let quotients = outermost(func).filter_map(|value| match as_division(func, value)? {
            (dividend, Ok(shift)) if classes[dividend] == Class::Offset => {
                Some((dividend, shift.min(MOST_BITS)))
            }
            _ => None,
        });
        let (dividend, shift) = quotients.max_by_key(|quotient| quotient.1)?;
        let mut this = Self { func, classes, dividend, shift, results: Vec::new() };
        outermost(func).for_each(|value| this.classify(value));
        this.find_results();
        let is_shared = |&value: &Value| match this.classes[value] {
            Class::Periodic { bits, has_quotient } => has_quotient && bits != this.mask(),
            _ => false,
        };
        let work: usize = outermost(func).filter(is_shared).map(|value| func.size_of(&func[value])).sum();
        let work = work + this.load_count() * GATHER_WORK;
        (LEAST_WORK * this.results.len().max(2)..=MOST_WORK).contains(&work).then_some(this)
    }

    /// The loads that are made once for each quotient.
    pub fn load_count(&self) -> usize {
        let is_periodic = |&value: &Value| matches!(self.classes[value], Class::Periodic { .. });
        outermost(self.func)
            .filter(is_periodic)
            .filter(|&value| self.func[value].op.access().is_some())
            .count()
    }

    fn mask(&self) -> u64 {
        (1 << self.shift) - 1
    }

    /// Marks a value as periodic if some neighbours share it, or if it only selects among such values.
    fn classify(&mut self, value: Value) {
        let (inst, all) = (&self.func[value], self.mask());
        let of_arg = |&arg: &Value| match self.classes[arg] {
            Class::Invariant => Some((0, false)),
            Class::Periodic { bits, has_quotient } => Some((bits, has_quotient)),
            _ => None,
        };
        // At the ends of a range there are remainders that no element has, for which nothing was proved.
        let may_trap = matches!(inst.op, Op::Div | Op::Rem)
            && inst.ty.is_int()
            && self.func.constant(inst.args[1]).is_none();
        // Each quotient does have an element, so a load that depends on the quotient alone is in bounds.
        let is_by_quotient = |arg| matches!(of_arg(arg), Some((0, true)));
        let may_stray = inst.op.access().is_some() && !inst.args.iter().all(is_by_quotient);
        let is_safe = inst.op.is_pure() && !inst.op.can_fault() && !may_stray && !may_trap;
        let found = match as_division(self.func, value).filter(|found| found.0 == self.dividend) {
            Some((_, Ok(shift))) => Some((all >> shift << shift, true)),
            Some((_, Err(mask))) => (mask <= all).then_some((mask, false)),
            None if self.classes[value] != Class::Other || !is_safe => None,
            None => inst.args.iter().try_fold((0, false), |sum, arg| {
                of_arg(arg).map(|(bits, has_quotient)| (sum.0 | bits, sum.1 || has_quotient))
            }),
        };
        let picks = inst.op == Op::Select && of_arg(&inst.args[0]).is_some_and(|test| !test.1);
        if let Some((bits, has_quotient)) =
            found.filter(|&(bits, has_quotient)| bits != all || !has_quotient || picks)
        {
            self.classes[value] = Class::Periodic { bits, has_quotient };
        }
    }

    fn find_results(&mut self) {
        let (func, mut used) = (self.func, EntitySet::new());
        let is_moved =
            |value: Value| matches!(self.classes[value], Class::Periodic { has_quotient: true, .. });
        used.extend(func.body.results.iter().copied());
        func.body.walk(&mut |stmt| {
            used.extend(stmt.blocks().flat_map(|block| block.results.iter().copied()));
            match stmt {
                Stmt::Let(value) if is_moved(*value) => {}
                Stmt::Let(value) => used.extend(func[*value].args.iter().copied()),
                Stmt::If(branch) => _ = used.insert(branch.test),
                Stmt::Loop(repeat) => used.extend(repeat.init.iter().copied()),
            }
        });
        self.results = outermost(func).filter(|&value| is_moved(value) && used.contains(value)).collect();
    }

    /// Whether a range may be long enough to gain.
    pub fn suits(range: &Range<Val>) -> bool {
        (range.end - range.start).at_most() >= LEAST_LEN
    }

    /// Applies the function to the `arguments` of each index of a range, and hands its results to `effects`.
    pub fn fill<'b>(
        &self,
        loops: Loops<'b>,
        range: Range<Val<'b>>,
        arguments: impl Fn(Val<'b>) -> Vec<Val<'b>>,
        effects: impl Fn(Val<'b>, Vec<Val<'b>>),
    ) {
        let (func, period, most) = (self.func, self.mask() + 1, bounds(self.func)[self.dividend]);
        let cells = Cells::new(loops.b, self.results.iter().map(|&value| func.ty(value)), BATCH_LEN + period);
        let start_at = |index| {
            let mut rewriter = Rewriter::new(loops.b, func);
            rewriter.define_each(&func.params, &arguments(index));
            rewriter
        };
        loops.in_parts(range, BATCH_LEN, |batch| {
            let mut rewriter = start_at(batch.start);
            for value in outermost(func)
                .filter(|&value| [Class::Invariant, Class::Offset].contains(&self.classes[value]))
            {
                rewriter.define(value, smallvec![rewriter.copy(value)]);
            }
            let first = rewriter.val(self.dividend);
            let skipped = first & self.mask();
            loops.fill(up_to((batch.end - batch.start + skipped + self.mask()) >> self.shift), |group| {
                let quotient = (first >> self.shift) + group;
                // Only a dividend with no bound can wrap around.
                let quotient = if most == u64::MAX { quotient & (most >> self.shift) } else { quotient };
                let results = |remainder| {
                    self.copy_at(&mut rewriter, quotient.assume_at_most(most >> self.shift), remainder);
                    rewriter.flatten::<Vec<_>>(&self.results)
                };
                // The vectoriser interleaves only the stores that have no branch between them.
                for (remainder, results) in (0u64..).zip(Vec::from_iter((0..period).map(results))) {
                    cells.put(group * period + remainder, &results);
                }
            });
            loops.fill(batch.clone(), |index| {
                let stored = cells.get(index - batch.start + skipped);
                let results = start_at(index).block(&func.body, &mut |_, value| {
                    Some(smallvec![stored[self.results.iter().position(|&result| result == value)?]])
                });
                effects(index, results);
            });
        });
    }

    /// Copies the periodic values, for the dividend that has this quotient and this remainder.
    fn copy_at<'b>(&self, rewriter: &mut Rewriter<'b, '_>, quotient: Val<'b>, remainder: u64) {
        for value in
            outermost(self.func).filter(|&value| matches!(self.classes[value], Class::Periodic { .. }))
        {
            let copy = match as_division(self.func, value).filter(|found| found.0 == self.dividend) {
                Some((_, Ok(shift))) if shift >= self.shift => quotient >> (shift - self.shift),
                Some((_, Ok(shift))) => (quotient << (self.shift - shift)) + (remainder >> shift),
                Some((_, Err(mask))) => quotient.like(remainder & mask),
                None => rewriter.copy(value),
            };
            rewriter.define(value, smallvec![copy]);
        }
    }
}
