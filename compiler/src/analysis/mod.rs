//! Index analysis: what can be said of a kernel's indices once its arguments are known.
//!
//! A check that is proved here becomes an unchecked load, so memory safety rests on this module.

pub mod affine;
mod extract;
mod formulas;
mod guards;
mod interval;
mod rows;
mod sizes;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::ir::{Op, Type};
use crate::kernel::{Assumptions, Kernel, SMALL};
use extract::{Check, Comparison, Extract, Load};
use formulas::{Formulas, Intervals};
pub(crate) use interval::Interval;
pub(crate) use rows::seems_to_read_by_rows;
pub use rows::{PhaseLaunch, Rows};
use sizes::{Candidate, MOST_PIECEWISE_CONSTANT};

/// Arguments up to this become constants in any launch that is worth a variant.
const MOST_EARLY_CONSTANT: u64 = 16;
/// Greater arguments are more likely to change from call to call, so they become constants only in a launch
/// that is this many times larger.
const LARGER_LAUNCH: u64 = 8;

/// The index arithmetic of one kernel, ready to be evaluated on intervals before each launch.
#[derive(Serialize, Deserialize)]
pub struct Indices {
    /// In the order of their sites.
    checks: Vec<Check>,
    check_formulas: Formulas,
    loads: Vec<Load>,
    load_formulas: Formulas,
    comparisons: Vec<Comparison>,
    comparison_formulas: Formulas,
    candidates: Vec<Candidate>,
    extents: Vec<usize>,
    input_count: usize,
}

impl Indices {
    /// Extracts the index arithmetic of a kernel.
    pub fn of(kernel: &Kernel) -> Self {
        let mut extract = Extract::default();
        let (candidates, comparisons) = sizes::candidates(kernel);
        for (k, func) in kernel.funcs().enumerate() {
            extract.add(func, &kernel.axes, k == 0, if k == 0 { &comparisons } else { &[] });
        }
        let Extract { formulas, mut checks, mut loads, mut comparisons } = extract;
        checks.sort_by_key(|check| check.site);
        Self {
            check_formulas: formulas
                .slice(checks.iter_mut().flat_map(|check| check.args.iter_mut().chain(&mut check.guarded))),
            load_formulas: formulas.slice(loads.iter_mut().map(|load| &mut load.index)),
            comparison_formulas: formulas.slice(comparisons.iter_mut().flat_map(|found| &mut found.args)),
            checks,
            loads,
            comparisons,
            candidates,
            extents: kernel.extents.clone(),
            input_count: kernel.inputs.len(),
        }
    }

    /// The assumptions to compile for before any launch is known. A typical launch is small, and passes each
    /// unguarded check that depends on positions and arguments alone. A guard that compares an index is taken
    /// to keep it in bounds.
    pub fn expected(&self) -> Assumptions {
        self.assume(true, |check| check.is_likely, |check| check.guarded.is_some())
    }

    /// What holds for a launch over the whole grid with these arguments.
    ///
    /// An empty grid reports no fault of its element, but may still run the loads that were hoisted out of
    /// its loops. So there a division needs no check, but an index must still be in bounds or be 0.
    #[inline]
    pub fn prove(&self, arguments: &[u64]) -> Assumptions {
        self.prove_between([arguments; 2])
    }

    /// The same for every launch whose arguments are at least the first of these and at most the second.
    #[inline]
    pub fn prove_between(&self, bounds @ [_, most]: [&[u64]; 2]) -> Assumptions {
        let (columns, rows) = (most[Kernel::COLUMNS], most[Kernel::ROWS]);
        let size = rows.saturating_mul(columns);
        let is_small = size.max(rows).max(columns) <= SMALL && self.extents.iter().all(|&k| most[k] <= SMALL);
        match self.checks.is_empty() {
            true => Assumptions::new(is_small, Default::default()),
            false => self.prove_checks(bounds, is_small, [size, rows, columns]),
        }
    }

    /// Adds to `assumptions` the arguments that become constants, and the comparisons that have one outcome,
    /// for launches within these bounds. `variants` is their size in units of
    /// [`Target::worth_a_variant`](crate::target::Target::worth_a_variant). An argument that `is_steady` has
    /// the same value in all of them.
    pub fn specialise(
        &self,
        bounds @ [_, arguments]: [&[u64]; 2],
        variants: u64,
        is_steady: impl Fn(usize) -> bool,
        assumptions: &mut Assumptions,
    ) {
        let (columns, rows) = (arguments[Kernel::COLUMNS], arguments[Kernel::ROWS]);
        let limit = if variants < LARGER_LAUNCH { MOST_EARLY_CONSTANT } else { MOST_PIECEWISE_CONSTANT };
        for &Candidate { argument, most, beside } in &self.candidates {
            let known = (argument as u8, arguments[argument] as u8);
            let is_constant = |argument: usize| arguments[argument] <= most.min(limit) && is_steady(argument);
            if is_constant(argument)
                && beside.is_none_or(is_constant)
                && assumptions.constants.last() != Some(&known)
            {
                assumptions.constants.push(known);
            }
        }
        let mut intervals = Intervals::new();
        let grid = [rows * columns, rows, columns].map(|count| from_to(0, count - 1));
        self.comparison_formulas.evaluate(bounds, grid, &mut intervals);
        for &Comparison { value, is_strict, args } in &self.comparisons {
            let [a, b] = args.map(|arg| intervals[arg as usize].bounds(Type::U64));
            let is_less = a.1 + i128::from(is_strict) <= b.0;
            assumptions.settled.extend((is_less || b.1 <= a.0).then_some((value, is_less)));
        }
    }

    fn prove_checks(&self, bounds: [&[u64]; 2], is_small: bool, counts: [u64; 3]) -> Assumptions {
        let mut intervals = Intervals::new();
        let grid = counts.map(|count| from_to(0, count.saturating_sub(1)));
        self.check_formulas.evaluate(bounds, grid, &mut intervals);
        let is_proved = |check: &Check| {
            let [a, b] = check.args.map(|arg| intervals[arg as usize]);
            let is_harmless = || matches!(check.op, Op::NonZero(_)) || a == Interval::exactly(0);
            Interval::passes(check.op, check.ty, a, b)
                || (counts[0] == 0 && check.is_in_element && is_harmless())
        };
        self.assume(is_small, is_proved, |check| {
            let extent = intervals[check.args[1] as usize];
            check
                .guarded
                .is_some_and(|index| Interval::passes(check.op, check.ty, intervals[index as usize], extent))
        })
    }

    /// Lists the sites that have an unproved check, and those of them whose unproved checks are all guarded.
    fn assume(
        &self,
        is_small: bool,
        is_proved: impl Fn(&Check) -> bool,
        is_guarded: impl Fn(&Check) -> bool,
    ) -> Assumptions {
        let mut assumptions = Assumptions::new(is_small, Default::default());
        for checks in self.checks.chunk_by(|a, b| a.site == b.site) {
            if let Some(is_guarded) = checks.iter().filter(|check| !is_proved(check)).map(&is_guarded).min() {
                assumptions.unproved.push(checks[0].site);
                assumptions.guarded.extend(is_guarded.then_some(checks[0].site));
            }
        }
        assumptions
    }

    /// For each input, a range that holds every index loaded for these positions, by the element
    /// or by a fold's functions. It is empty for an input that nothing loads, and may end past the input's end.
    pub fn reach(&self, arguments: &[u64], positions: Range<u64>) -> Vec<Range<u64>> {
        let columns = arguments[Kernel::COLUMNS].max(1);
        let (first, last) = (positions.start, positions.end.saturating_sub(1).max(positions.start));
        let is_one_row = first / columns == last / columns;
        let within = if is_one_row { [first % columns, last % columns] } else { [0, columns - 1] };
        self.reach_of(
            arguments,
            [[first, last], [first / columns, last / columns], within],
            positions.is_empty(),
        )
    }

    /// The same for a part of the grid, given its first and its last position, row and column.
    pub fn reach_of(&self, arguments: &[u64], grid: [[u64; 2]; 3], is_empty: bool) -> Vec<Range<u64>> {
        let grid = grid.map(|[first, last]| from_to(first, last));
        let mut intervals = Intervals::new();
        self.load_formulas.evaluate([arguments; 2], grid, &mut intervals);
        let mut ranges = vec![0..0; self.input_count];
        for load in self.loads.iter().filter(|load| !(load.is_in_element && is_empty)) {
            let (least, greatest) = intervals[load.index as usize].bounds(Type::U64);
            let (start, end) = (least as u64, (greatest as u64).saturating_add(1));
            let range = &mut ranges[load.input];
            *range = if range.end == 0 { start..end } else { range.start.min(start)..range.end.max(end) };
        }
        ranges
    }
}

fn from_to(first: u64, last: u64) -> Interval {
    Interval::between(Type::U64, (first.into(), last.into()))
}
