//! Proves that some [`Phases`] can run band by band. Every phase's grid must divide into the same number of
//! equal *rows*, each of which reads only the same row of what earlier phases write. Such a row may span
//! several of a kernel's own.
//!
//! The plan guesses from the form of each index. A launch then proves it, by writing each index as a linear
//! function of the coordinates plus an interval. Memory safety rests on that proof.

use cranelift_entity::SecondaryMap;
use indexmap::IndexMap;
use num_integer::gcd;
use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

use super::formulas::{Formula, Intervals};
use super::interval::Interval;
use super::{Indices, from_to};
use crate::ir::{Func, Inst, Memory, Op, Type, Value};
use crate::kernel::{Kernel, Link, Phases};

/// The rows of one launch of some phases.
pub struct Rows {
    /// How many there are.
    pub count: u64,
    /// The elements in a row of each column that a phase writes, and of each input that all read row by row.
    pub lens: IndexMap<Link, u64, FxBuildHasher>,
}

/// One of the phases of a launch. Each of its kernel's rows is one block, and none is empty.
pub struct PhaseLaunch<'a> {
    /// What runs.
    pub kernel: &'a Kernel,
    /// Its index analysis.
    pub indices: &'a Indices,
    /// Its arguments.
    pub arguments: &'a [u64],
}

/// A `u64` that is the sum of an interval and of a multiple of each coordinate, modulo 2^64.
#[derive(Clone)]
struct Linear {
    slopes: SmallVec<[u64; 4]>,
    rest: Interval,
}

impl Rows {
    /// The finest division into independent rows, if there is one. `input_lens` has the length of each input.
    pub fn of(phases: &Phases, launches: &[PhaseLaunch], input_lens: &[u64]) -> Option<Self> {
        let loads = Vec::from_iter(launches.iter().map(PhaseLaunch::loads));
        let most = launches.iter().map(PhaseLaunch::most_parts).reduce(gcd)?;
        let mut counts = Vec::from_iter(launches.iter().flat_map(PhaseLaunch::leading_counts).chain([most]));
        counts.retain(|&count| most.is_multiple_of(count));
        counts.sort_unstable();
        counts.dedup();
        let mut lens = IndexMap::<_, _, FxBuildHasher>::from_iter(
            (0..).map(Link::Input).zip(input_lens.iter().copied()),
        );
        for (phase, launch) in phases.phases.iter().zip(launches) {
            lens.extend(phase.outputs.iter().enumerate().map(|(k, &link)| (link, launch.output_len(k))));
        }
        counts.into_iter().rev().find_map(|count| {
            let is_read_by_rows = |link: Link, len: u64| {
                phases.phases.iter().zip(launches).zip(&loads).all(|((phase, launch), loads)| {
                    let mut own = loads.iter().filter(|load| phase.inputs.get(load.0) == Some(&link));
                    own.all(|load| launch.stays_in_row(&load.1, count, len))
                })
            };
            let mut rows = Self { count, lens: IndexMap::default() };
            for (&link, &len) in &lens {
                if len.is_multiple_of(count) && is_read_by_rows(link, len / count) {
                    rows.lens.insert(link, len / count);
                } else if !matches!(link, Link::Input(_)) {
                    return None;
                }
            }
            Some(rows)
        })
    }
}

impl PhaseLaunch<'_> {
    /// The number of its positions.
    pub fn size(&self) -> u64 {
        self.arguments[Kernel::ROWS] * self.arguments[Kernel::COLUMNS]
    }

    /// The extent of an axis.
    pub fn extent(&self, axis: usize) -> u64 {
        self.arguments[self.kernel.axes.extents[axis]]
    }

    fn output_len(&self, output: usize) -> u64 {
        if output < self.kernel.stored { self.size() } else { self.arguments[Kernel::ROWS] }
    }

    /// The most parts that its grid can be divided into. A fold cannot be cut within a row.
    fn most_parts(&self) -> u64 {
        match self.kernel.folds.is_empty() {
            true => self.size(),
            false => (0..self.kernel.axes.major()).map(|axis| self.extent(axis)).product(),
        }
    }

    /// The product of its first extent, of its first two, and so on.
    fn leading_counts(&self) -> impl Iterator<Item = u64> {
        (0..self.kernel.axes.major()).scan(1, |count, axis| {
            *count *= self.extent(axis);
            Some(*count)
        })
    }

    /// The input and the index of each load.
    fn loads(&self) -> Vec<(usize, Linear)> {
        let (Indices { loads, load_formulas, .. }, axes) = (self.indices, &self.kernel.axes);
        let counts = [self.size(), self.arguments[Kernel::ROWS], self.arguments[Kernel::COLUMNS]];
        let mut intervals = Intervals::new();
        load_formulas.evaluate(
            [self.arguments; 2],
            counts.map(|count| from_to(0, count - 1)),
            &mut intervals,
        );
        let row_major = |op| {
            let (mut slopes, mut stride) = (smallvec![0; axes.rank()], 1);
            for &axis in axes.of(op).iter().rev() {
                (slopes[axis], stride) = (stride, stride * self.extent(axis));
            }
            Linear { slopes, rest: Interval::exactly(0) }
        };
        let mut forms = Vec::<Linear>::new();
        for (formula, &interval) in load_formulas.iter().zip(&intervals) {
            let form = match formula {
                Formula::Grid(which) => {
                    Some(row_major([Op::Position, Op::Row, Op::Column][usize::from(which)]))
                }
                Formula::Coord(axis, _) => Some(row_major(Op::Coord(axis))),
                Formula::Apply { op, ty: Type::U64, from: Type::U64, args: [a, b, _] } => {
                    Linear::apply(op, [a, b].map(|term| (&forms[term as usize], intervals[term as usize])))
                }
                _ => None,
            };
            forms.push(form.unwrap_or(Linear { slopes: smallvec![0; axes.rank()], rest: interval }));
        }
        loads.iter().map(|load| (load.input, forms[load.index as usize].clone())).collect()
    }

    /// With the grid divided into `count` rows, whether row `r` only has indices from `r * len` up to
    /// `(r + 1) * len`.
    fn stays_in_row(&self, index: &Linear, mut count: u64, len: u64) -> bool {
        let mut within = index.rest;
        for axis in self.kernel.axes.of(Op::Position) {
            let (extent, slope) = (self.extent(axis), index.slopes[axis]);
            // `steps` is how many steps along this axis stay within one row. Either each step moves on by
            // whole rows, or the whole axis lies in one row, or several steps make up a row. In the first and
            // the last case, the slope must advance the index by exactly `len` for each row.
            let steps = match count {
                _ if count.is_multiple_of(extent) && (extent == 1 || slope == count / extent * len) => 1,
                1 => extent,
                _ if extent.is_multiple_of(count) && slope.checked_mul(extent / count) == Some(len) => {
                    extent / count
                }
                _ => return false,
            };
            count /= extent / steps;
            within = apply(Op::Add, within, apply(Op::Mul, from_to(0, steps - 1), Interval::exactly(slope)));
        }
        within.bounds(Type::U64).1 < len.into()
    }
}

fn apply(op: Op, a: Interval, b: Interval) -> Interval {
    Interval::apply(op, Type::U64, Type::U64, [a, b, b])
}

impl Linear {
    /// The result of an operation on two operands, each with its interval over the whole grid, if it is linear.
    fn apply(op: Op, [(a, all_a), (b, all_b)]: [(&Self, Interval); 2]) -> Option<Self> {
        let [(least_a, most_a), (least_b, most_b)] = [all_a, all_b].map(|all| all.bounds(Type::U64));
        let scaled = |x: &Self, factor: i128| Self {
            slopes: x.slopes.iter().map(|slope| slope.wrapping_mul(factor as u64)).collect(),
            rest: apply(Op::Mul, x.rest, Interval::exactly(factor as u64)),
        };
        let sum = |b: &Self| Self {
            slopes: a.slopes.iter().zip(&b.slopes).map(|(a, &b)| a.wrapping_add(b)).collect(),
            rest: apply(Op::Add, a.rest, b.rest),
        };
        Some(match op {
            Op::Cast => a.clone(),
            Op::Add => sum(b),
            Op::Sub => sum(&scaled(b, -1)),
            Op::Mul if least_b == most_b => scaled(a, least_b),
            Op::Mul if least_a == most_a => scaled(b, least_a),
            Op::InBounds(_) if most_a < least_b => a.clone(),
            Op::Min if most_a <= least_b => a.clone(),
            Op::Min if most_b <= least_a => b.clone(),
            _ => return None,
        })
    }
}

/// How a value depends on the first axis.
#[derive(Clone, Copy, Default, PartialEq)]
enum Leading {
    /// Not at all, or only as data do.
    Free,
    /// It is the coordinate, or a row-major index that begins with it.
    Index,
    /// It is a multiple of that, plus something free.
    Scaled,
    #[default]
    Other,
}

/// Whether a kernel is likely to read an input only in its own rows.
pub fn seems_to_read_by_rows(kernel: &Kernel, input: usize) -> bool {
    use Leading::{Free, Index, Other, Scaled};
    let is_load = |inst: &Inst| inst.op.access().is_some_and(|at| at.memory == Memory::Input(input as u32));
    let (func, mut classes) = (&kernel.element, SecondaryMap::<Value, Leading>::new());
    for (value, inst) in &func.insts {
        let args: SmallVec<[Leading; 4]> = inst.args.iter().map(|&arg| classes[arg]).collect();
        classes[value] = match (inst.op, &args[..]) {
            (op, _) if kernel.axes.of(op).first() == Some(&0) => Index,
            (Op::Load(_) | Op::Counter | Op::Param, _) => Free,
            _ if args.iter().all(|&arg| arg == Free) => Free,
            (Op::InBounds(_) | Op::After, _) => args[0],
            (Op::Min, &[moving, Free] | &[Free, moving]) => moving,
            (Op::Mul, [Index | Scaled, Free] | [Free, Index | Scaled]) => Scaled,
            (Op::Add, [Scaled, Free] | [Free, Scaled]) => Scaled,
            _ => Other,
        };
    }
    !kernel.funcs().skip(1).any(|func: &Func| func.any(is_load))
        && !func.any(|inst| is_load(inst) && !matches!(classes[inst.args[0]], Index | Scaled))
}
