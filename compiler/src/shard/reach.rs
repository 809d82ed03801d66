//! Finds the parts of some arrays that a closure reads for a block of its coordinates.
//!
//! It evaluates the index arithmetic on sets of intervals, once the extents are known. Along the sharded axis it
//! bisects, and so finds the *interior*: the longest run whose reads all stay within this process's own rows. What
//! comes before that and what comes after it each get a window, which for a stencil is its halo.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::indices::{Indices, counter};
use crate::analysis::Interval;
use crate::ir::{self, Block, Func, If, Loop, Op, Stmt, Type, Value};

/// Enough to find a few edges along an axis of any length.
const MOST_EVALUATIONS: usize = 512;
const MOST_PIECES: usize = 4;

/// The least and the greatest of each of some runs of numbers, in order.
type Set = SmallVec<[(i128, i128); 2]>;

/// Some reads that are served together.
pub(super) struct Window {
    pub rank: usize,
    /// Whether their rows follow the sharded axis. They then take whole rows, and have a window on each side.
    pub is_halo: bool,
}

/// The index arithmetic of a closure.
///
/// It takes a range for each coordinate; for each window, the range of this process's rows and the extents; and the
/// scalars that the closure reads. It gives the start and the end of the interior, counted within the block. Then
/// it gives for each window a range along each axis or, for a halo, a range of rows on each side.
pub struct Reach {
    func: Arc<Func>,
    /// Only the statements that the indices need.
    body: Block,
    rank: usize,
    axis: Option<usize>,
    windows: Vec<Window>,
    reads: FxHashMap<Value, usize>,
    /// The slots of those scalars.
    pub(super) scalars: Vec<u32>,
}

/// What a run of the sharded axis reads: for each window, the indices along each axis.
struct Leaf {
    range: Range<u64>,
    is_inside: bool,
    indices: Vec<Vec<Set>>,
}

impl Reach {
    /// `reads` has the window of each read that has one.
    pub(super) fn new(
        (func, indices): (&Arc<Func>, &Indices),
        (rank, axis): (usize, Option<usize>),
        windows: Vec<Window>,
        reads: FxHashMap<Value, usize>,
    ) -> Self {
        let mut slicer =
            Slicer { func, indices, reads: &reads, needed: EntitySet::new(), scalars: Vec::new() };
        let (body, mut scalars) = (slicer.block(&func.body), slicer.scalars);
        scalars.sort_unstable();
        scalars.dedup();
        Self { func: func.clone(), body, rank, axis, windows, reads, scalars }
    }

    /// Its results for these arguments.
    pub fn evaluate(&self, mut arguments: &[u64]) -> Vec<u64> {
        let mut take = |count: usize| arguments.split_off(..count).expect("there are enough arguments");
        let block = Vec::from_iter(take(2 * self.rank).chunks(2).map(|span| span[0]..span[0] + span[1]));
        let arrays = Vec::from_iter(self.windows.iter().map(|window| take(2 + window.rank)));
        let leaves = self.leaves(&block, &arrays, arguments);

        let runs = leaves.chunk_by(|a, b| a.is_inside == b.is_inside).filter(|run| run[0].is_inside);
        let first = self.axis.map_or(0, |axis| block[axis].start);
        let runs = runs.map(|run| run[0].range.start..run[run.len() - 1].range.end);
        let interior = runs.max_by_key(|run| run.end - run.start).unwrap_or(first..first);
        let mut results = vec![interior.start - first, interior.end - first];
        for (k, (window, array)) in self.windows.iter().zip(arrays).enumerate() {
            let read = |axis: usize, is_wanted: &dyn Fn(&Range<u64>) -> bool| {
                let leaves = leaves.iter().filter(|leaf| is_wanted(&leaf.range));
                within(leaves.flat_map(|leaf| &leaf.indices[k][axis]), array[2 + axis])
            };
            if window.is_halo {
                results.extend(cyclic_hull(&read(0, &|range| range.end <= interior.start), array[2]));
                results.extend(cyclic_hull(&read(0, &|range| range.start >= interior.end), array[2]));
            } else {
                results.extend((0..window.rank).flat_map(|axis| hull(&read(axis, &|_| true))));
            }
        }
        results
    }

    /// In order. The search is breadth first, so that both ends get their share of it.
    fn leaves(&self, block: &[Range<u64>], arrays: &[&[u64]], scalars: &[u64]) -> Vec<Leaf> {
        if block.iter().any(Range::is_empty) {
            return Vec::new();
        }
        let (mut leaves, mut budget) = (Vec::new(), (0..MOST_EVALUATIONS).step_by(2));
        let mut pending = VecDeque::from_iter([self.axis.map_or(0..1, |axis| block[axis].clone())]);
        let mut values = SecondaryMap::new();
        while let Some(range) = pending.pop_front() {
            let mut coords = block.to_vec();
            self.axis.into_iter().for_each(|axis| coords[axis] = range.clone());
            let indices = self.windows.iter().map(|window| vec![Set::new(); window.rank]).collect();
            let mut run = Run { reach: self, coords, scalars, values: &mut values, indices, is_sharp: true };
            run.block(&self.body);

            let (mut is_inside, mut is_apart) = (true, false);
            for ((_, indices), array) in
                self.windows.iter().zip(&run.indices).zip(arrays).filter(|own| own.0.0.is_halo)
            {
                let (start, end) = (i128::from(array[0]), i128::from(array[0] + array[1]));
                is_inside &= indices[0].iter().all(|rows| start <= rows.0 && rows.1 < end);
                is_apart |=
                    !indices[0].is_empty() && indices[0].iter().all(|rows| rows.1 < start || end <= rows.0);
            }
            let (is_settled, middle) =
                (is_inside || is_apart && run.is_sharp, range.start.midpoint(range.end));
            if !is_settled && middle > range.start && budget.next().is_some() {
                pending.extend([range.start..middle, middle..range.end]);
            } else {
                leaves.push(Leaf { range, is_inside, indices: run.indices });
            }
        }
        leaves.sort_by_key(|leaf| leaf.range.start);
        leaves
    }
}

/// Those of some numbers that are indices of an axis.
fn within<'s>(pieces: impl Iterator<Item = &'s (i128, i128)>, extent: u64) -> Set {
    merged(pieces.map(|&(least, greatest)| (least, greatest.min(i128::from(extent) - 1))), usize::MAX)
}

fn hull(set: &Set) -> [u64; 2] {
    set.first()
        .zip(set.last())
        .map_or([0; 2], |(first, last)| [first.0 as u64, (last.1 + 1 - first.0) as u64])
}

/// The shortest range that has a set, if it may run past the end of its axis and on from the start.
fn cyclic_hull(set: &Set, extent: u64) -> [u64; 2] {
    let wrapping = set.windows(2).map(|pair| [pair[1].0 as u64, extent - (pair[1].0 - pair[0].1 - 1) as u64]);
    std::iter::once(hull(set)).chain(wrapping).min_by_key(|range| range[1]).expect("there is one")
}

/// The union of some runs. The narrowest gaps are filled until so many are left.
fn merged(pieces: impl IntoIterator<Item = (i128, i128)>, most: usize) -> Set {
    let mut set = Set::from_iter(pieces.into_iter().filter(|piece| piece.0 <= piece.1));
    set.sort_unstable();
    set.dedup_by(|next, last| {
        let touches = next.0 <= last.1 + 1;
        last.1 = if touches { last.1.max(next.1) } else { last.1 };
        touches
    });
    while set.len() > most {
        let k = (1..set.len()).min_by_key(|&k| set[k].0 - set[k - 1].1).expect("there is a gap");
        set[k - 1].1 = set.remove(k).1;
    }
    set
}

/// Keeps the statements that some reads need, from the last to the first.
struct Slicer<'a> {
    func: &'a Func,
    indices: &'a Indices,
    reads: &'a FxHashMap<Value, usize>,
    needed: EntitySet<Value>,
    scalars: Vec<u32>,
}

impl Slicer<'_> {
    fn need(&mut self, values: &[Value]) {
        self.needed.extend(values.iter().copied().filter(|&value| !self.indices.of[value].is_irregular));
    }

    fn block(&mut self, block: &Block) -> Block {
        let mut stmts = Vec::from_iter(block.stmts.iter().rev().filter_map(|stmt| self.stmt(stmt)));
        stmts.reverse();
        Block { stmts, results: block.results.clone() }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Option<Stmt> {
        let is_needed = stmt.outputs().iter().any(|&value| self.needed.contains(value));
        let kept = match stmt {
            Stmt::Let(value) if is_needed || self.reads.contains_key(value) => {
                if let (true, Op::Read { slot, .. }) = (is_needed, self.func[*value].op) {
                    self.scalars.push(slot);
                }
                stmt.clone()
            }
            Stmt::Let(_) => return None,
            Stmt::If(branch) => {
                for (k, &output) in branch.outputs.iter().enumerate() {
                    if self.needed.contains(output) {
                        self.need(&branch.arms.each_ref().map(|arm| arm.results[k]));
                    }
                }
                let arms = branch.arms.each_ref().map(|arm| self.block(arm));
                (is_needed || arms.iter().any(|arm| !arm.stmts.is_empty())).then_some(())?;
                Stmt::If(Box::new(If { test: branch.test, arms, outputs: branch.outputs.clone() }))
            }
            Stmt::Loop(repeat) => {
                let body = self.block(&repeat.body);
                self.need(
                    counter(self.func, repeat).filter(|_| !body.stmts.is_empty()).as_slice().as_flattened(),
                );
                let head = self.block(&repeat.head);
                let is_empty = head.stmts.is_empty() && body.stmts.is_empty();
                return (!is_empty).then(|| Stmt::Loop(Box::new(Loop { head, body, ..(**repeat).clone() })));
            }
        };
        self.need(stmt.operands(self.func));
        Some(kept)
    }
}

/// One evaluation.
struct Run<'a> {
    reach: &'a Reach,
    coords: Vec<Range<u64>>,
    scalars: &'a [u64],
    /// A value that is not evaluated may be anything.
    values: &'a mut SecondaryMap<Value, Option<Set>>,
    indices: Vec<Vec<Set>>,
    /// Whether no choice was left open, so that a shorter run would read no fewer gaps.
    is_sharp: bool,
}

fn anything(ty: Type) -> Set {
    smallvec![if ty.bits() <= 64 { ty.int_range() } else { Type::U64.int_range() }]
}

impl Run<'_> {
    fn get(&self, value: Value) -> Set {
        self.values[value].clone().unwrap_or_else(|| anything(self.reach.func.ty(value)))
    }

    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => self.values[*value] = Some(self.inst(*value)),
                Stmt::If(branch) => {
                    let outputs = self.either(branch.test, |run, arm| {
                        run.block(&branch.arms[arm]);
                        branch.arms[arm].results.iter().map(|&result| run.get(result)).collect()
                    });
                    branch
                        .outputs
                        .iter()
                        .zip(outputs)
                        .for_each(|(&output, set)| self.values[output] = Some(set));
                }
                Stmt::Loop(repeat) => {
                    let counted = counter(&self.reach.func, repeat);
                    counted.into_iter().for_each(|[counter, ..]| self.values[counter] = None);
                    self.block(&repeat.head);
                    if let Some([counter, start, limit]) = counted {
                        let (start, limit) = (self.get(start), self.get(limit));
                        let counts =
                            start.first().zip(limit.last()).map(|(start, limit)| (start.0, limit.1 - 1));
                        self.values[counter] = Some(merged(counts, 1));
                    }
                    self.block(&repeat.body);
                }
            }
        }
    }

    /// The unions of what the arms give that a test may choose. Each knows how a comparison came out.
    fn either(&mut self, test: Value, arm: impl Fn(&mut Self, usize) -> Vec<Set>) -> Vec<Set> {
        let (inst, outcomes, mut unions) = (&self.reach.func[test], self.get(test), Vec::<Set>::new());
        let is_open = outcomes[..] == [(0, 1)];
        let compared = (inst.op == Op::Lt && self.reach.func.ty(inst.args[0]).is_int()).then(|| inst.args[0]);
        let narrowed =
            compared.filter(|_| is_open).map(|left| (left, self.get(left), self.get(inst.args[1])));
        self.is_sharp &= !is_open;
        for k in (0..2).filter(|&k| is_open || outcomes.first().is_some_and(|outcome| outcome.0 != k as i128))
        {
            if let Some((left, own, limits)) = &narrowed {
                let (least, greatest) = (limits[0].0, limits[limits.len() - 1].1);
                let clip = |&(a, b): &(i128, i128)| {
                    if k == 0 { (a, b.min(greatest - 1)) } else { (a.max(least), b) }
                };
                self.values[*left] = Some(merged(own.iter().map(clip), MOST_PIECES));
            }
            let results = arm(self, k);
            unions.resize(results.len(), Set::new());
            for (union, set) in unions.iter_mut().zip(results) {
                *union = merged(union.iter().copied().chain(set), MOST_PIECES);
            }
        }
        narrowed.into_iter().for_each(|(left, own, _)| self.values[left] = Some(own));
        unions
    }

    fn inst(&mut self, value: Value) -> Set {
        let (func, reach) = (&*self.reach.func, self.reach);
        let ir::Inst { op, ty, ref args, .. } = func[value];
        let exactly = |bits| smallvec![(ty.int_value(bits), ty.int_value(bits))];
        let sets = Vec::from_iter(args.iter().map(|&arg| self.get(arg)));
        match op {
            Op::Coord(axis) => {
                let range = &self.coords[usize::from(axis)];
                return smallvec![(range.start.into(), (range.end - 1).into())];
            }
            Op::Read { slot, .. } if args.is_empty() => {
                return exactly(self.scalars[reach.scalars.binary_search(&slot).expect("it was noted")]);
            }
            Op::Read { .. } => {
                for (union, set) in self.indices[reach.reads[&value]].iter_mut().zip(sets) {
                    *union = merged(union.iter().copied().chain(set), 4 * MOST_PIECES);
                }
                return anything(ty);
            }
            Op::NonZero(_) | Op::Counter => return sets[0].clone(),
            Op::Select => {
                return self
                    .either(args[0], |run, arm| vec![run.get(args[1 + arm])])
                    .pop()
                    .unwrap_or_default();
            }
            _ => {}
        }
        let exact = |(&arg, set): (&Value, &Set)| match set[..] {
            [(least, greatest)] if least == greatest => {
                Some((func.ty(arg), least as u64 & func.ty(arg).mask()))
            }
            _ => None,
        };
        if let Some(operands) = args.iter().zip(&sets).map(exact).collect::<Option<Vec<_>>>() {
            return ir::eval(op, ty, &operands).map_or_else(|| anything(ty), exactly);
        }
        if args.len() > 2 || args.iter().map(|&arg| func.ty(arg)).chain([ty]).any(Type::is_float) {
            return anything(ty);
        }
        let [left, right] = [0, args.len() - 1]
            .map(|k| Vec::from_iter(sets[k].iter().map(|&piece| Interval::between(func.ty(args[k]), piece))));
        let pairs = left.iter().flat_map(|&a| right.iter().map(move |&b| [a, b, b]));
        let set = merged(
            pairs.flat_map(|pair| Interval::apply(op, ty, func.ty(args[0]), pair).pieces(ty)),
            MOST_PIECES,
        );
        // A remainder that wraps within a run covers its whole range.
        self.is_sharp &= !matches!(op, Op::Rem | Op::And) || set.first().is_none_or(|piece| piece.0 > 0);
        set
    }
}
