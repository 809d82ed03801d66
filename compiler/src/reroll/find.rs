//! Finds the runs of statements that are the steps of an unrolled loop.
//!
//! A run has a *period*: each statement does what the one a period before it does. Its operands are the
//! same values, or lie a period further on as well, or are constants that grow by the same amount each time.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Block, Func, LoopKind, Op, Stmt, Value};
use crate::target::Gpu;

/// The fewest loads in a run. A driver compiles fewer quickly enough.
const LEAST_LOADS: usize = 256;
/// The most loads in a period.
const LONGEST_PERIOD: usize = 128;
/// The search tries to start a run at one in this many loads, which bounds its time.
const SEARCH_STRIDE: usize = 8;
/// The most steps of a loop. If the run has more periods, each step takes several.
const MOST_STEPS: usize = 32;

/// Statements that are a whole number of equal steps.
pub struct Run {
    /// What they define, in order.
    pub values: Vec<Value>,
    /// The operands of each statement of a step.
    pub operands: Vec<SmallVec<[Operand; 4]>>,
}

/// Where an operand comes from in each step.
#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    /// From before the run.
    Invariant,
    /// It is a constant integer, greater by this in each step, and wrapped to its type.
    Stepping(u64),
    /// From this statement of the same step.
    Own(usize),
    /// From this statement of the step before.
    Carried(usize),
}

/// The runs of `func`, which do not overlap.
pub fn runs(func: &Func, gpu: &Gpu) -> Vec<Run> {
    let mut runs = Vec::new();
    if func.insts.values().filter(|inst| matches!(inst.op, Op::Load(_))).count() < LEAST_LOADS {
        return runs;
    }
    let uses = func.use_counts();
    let mut pending: Vec<&Block> = vec![&func.body];
    while let Some(block) = pending.pop() {
        let is_pure = |stmt: &Stmt| matches!(stmt, Stmt::Let(value) if func[*value].op.is_pure());
        for stretch in block.stmts.split(|stmt| !is_pure(stmt)).filter(|stretch| stretch.len() >= LEAST_LOADS)
        {
            // What has no operands is defined at the start of the function, and is invariant.
            let values =
                stretch.iter().flat_map(Stmt::outputs).filter(|&&value| !func[value].args.is_empty());
            let values = Vec::from_iter(values.copied());
            let places = values.iter().copied().zip(0..).collect();
            Stretch { func, uses: &uses, values, places }.search(&mut runs);
        }
        // A user's loop may need all the iterations that such a driver allows.
        let may_enter = |stmt: &&Stmt| {
            !(gpu.has_loop_budget && matches!(stmt, Stmt::Loop(repeat) if repeat.kind == LoopKind::User))
        };
        pending.extend(block.stmts.iter().filter(may_enter).flat_map(Stmt::blocks));
    }
    runs
}

/// Pure statements in a row.
struct Stretch<'f> {
    func: &'f Func,
    uses: &'f SecondaryMap<Value, u32>,
    values: Vec<Value>,
    /// The place of each among them.
    places: FxHashMap<Value, usize>,
}

impl Stretch<'_> {
    fn search(&self, runs: &mut Vec<Run>) {
        let is_load = |&place: &usize| matches!(self.func[self.values[place]].op, Op::Load(_));
        let loads = Vec::from_iter((0..self.values.len()).filter(is_load));
        let mut first = 0;
        while first + LEAST_LOADS <= loads.len() {
            let start = loads[first];
            let long_enough = |loads_in_period: usize| {
                let period = loads[first + loads_in_period] - start;
                let periods = self.periods(start, period);
                (periods * loads_in_period >= LEAST_LOADS).then_some((period, periods))
            };
            let Some((period, periods)) = (1..=LONGEST_PERIOD).find_map(long_enough) else {
                first += SEARCH_STRIDE;
                continue;
            };
            let unrolling = periods.div_ceil(MOST_STEPS);
            runs.extend(self.run(start, period * unrolling, periods / unrolling));
            first = loads.partition_point(|&load| load < start + periods * period);
        }
    }

    /// How many whole periods from `start` on are alike.
    fn periods(&self, start: usize, period: usize) -> usize {
        let mut first = Vec::new();
        let is_alike = |place: &usize| {
            let within = (place - start) % period;
            let Some(operands) = self.operands(*place, place - within, period) else { return false };
            if first.len() < period {
                first.push(operands);
                return true;
            }
            first[within] == operands
        };
        // Each statement is compared with the one a period later, so the last period needs no comparison of
        // its own.
        (start..self.values.len() - period).take_while(is_alike).count() / period + 1
    }

    /// The operands of a statement in the step that begins at `start`, if the statement a period
    /// further on does the same.
    fn operands(&self, place: usize, start: usize, period: usize) -> Option<SmallVec<[Operand; 4]>> {
        let func = self.func;
        let [this, next] = [place, place + period].map(|place| &func[self.values[place]]);
        let operand = |(&this, &next): (&Value, &Value)| {
            let (ty, from) = (func.ty(this), self.places.get(&this).copied());
            if this == next {
                return from.is_none_or(|from| from < start).then_some(Operand::Invariant);
            }
            if ty != func.ty(next) {
                return None;
            }
            if let (Some(this), Some(next)) = (func.constant(this), func.constant(next)) {
                return ty.is_int().then_some(Operand::Stepping(next.wrapping_sub(this) & ty.mask()));
            }
            let later =
                from.map(|from| from + period).filter(|later| self.places.get(&next) == Some(later))?;
            let within = later.checked_sub(start)?;
            Some(within.checked_sub(period).map_or(Operand::Carried(within), Operand::Own))
        };
        let is_alike = (this.op, this.ty, this.args.len()) == (next.op, next.ty, next.args.len());
        is_alike.then(|| this.args.iter().zip(&next.args).map(operand).collect()).flatten()
    }

    /// The run with this many steps, unless later code uses a value of any step but the last.
    fn run(&self, start: usize, period: usize, steps: usize) -> Option<Run> {
        let values = &self.values[start..start + steps * period];
        let mut inner_uses = FxHashMap::<Value, u32>::default();
        for &arg in values.iter().flat_map(|&value| &self.func[value].args) {
            *inner_uses.entry(arg).or_default() += 1;
        }
        let stays_inside = |value: &Value| inner_uses.get(value) == Some(&self.uses[*value]);
        let operands = (start..start + period).map(|place| self.operands(place, start, period));
        let run = Run { values: values.to_vec(), operands: operands.collect::<Option<_>>()? };
        values[..values.len() - period].iter().all(stays_inside).then_some(run)
    }
}
