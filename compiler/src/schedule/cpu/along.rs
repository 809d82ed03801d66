//! The loops of a fold or a scan that goes row by row, with neighbouring columns in the lanes of a vector.
//!
//! In a fold each lane keeps totals of its own, which a butterfly merges at the end. A scan takes
//! each vector through Sklansky's network, in which a result is a left total combined with a prefix of
//! the rest. That is the [nested](crate::kernel::Scan) form, so a running sum of floats cannot fall.

use std::ops::Range;

use super::batch::Cells;
use super::choice::Nest;
use super::combiner::Combiner;
use super::loops::{Loops, up_to};
use super::units::Units;
use crate::analysis::affine::Stream;
use crate::build::{Val, choose};
use crate::ir::{Exchange, LoopKind, Type};
use crate::kernel::{AxisSet, LeftTotal};

/// The totals that each lane of a fold keeps, to hide the latency of its combiner.
const ACCUMULATORS: usize = 4;
/// The columns of a batch, unless accuracy asks for shorter spans.
const BATCH_LEN: u32 = 1024;

/// How many rows are folded together if they have a load in common, and the most operations that an element
/// may then have.
const JAMMED_ROWS: u64 = 4;
const MOST_JAMMED_WORK: f32 = 8.0;

/// Gives the operands of one column, in the form of a total.
type Source<'s, 'b> = &'s dyn Fn(Val<'b>) -> Vec<Val<'b>>;

/// The rows that are folded together, within one block.
#[derive(Clone, Copy)]
struct Rows<'r, 'b> {
    loops: Loops<'b>,
    copies: &'r [Loops<'b>],
    combiner: Combiner<'b>,
    lanes: u32,
}

impl<'b> Loops<'b> {
    pub fn row_by_row(self, units: Range<Val<'b>>) -> Units {
        let mut dimensions = self.outer_dimensions(self.kernel.axes.parallel, &[]);
        dimensions.push(self.block_dimension());
        let (rows, jammed) =
            (self.model.copies(self.schedule.unrolled).expect("it is a constant"), self.jammed_axis());
        jammed.inspect(|&axis| dimensions[axis].tile = JAMMED_ROWS);
        self.in_rectangles(units, &dimensions, rows, |loops, units| {
            loops.each_unit(&dimensions, units, &[], &|loops, spans| {
                let block = &spans[spans.len() - 1];
                if self.schedule.nest == Nest::Ordered {
                    let (total, is_usable) = loops.fold_in_order(block.clone());
                    return loops.store_total(block, &total, is_usable);
                }
                // A partial tile repeats its last row. So every row runs the same code, and rounds alike.
                let row = |axis, k| loops.at(axis, (spans[0].start + k).min(spans[0].end - 1));
                let copies = jammed.map_or_else(
                    || loops.copies(self.schedule.unrolled),
                    |axis| (0..JAMMED_ROWS).map(|k| row(axis, k)).collect(),
                );
                for (copy, total) in copies.iter().zip(copies[0].fold_along(&copies, block.clone())) {
                    copy.store_total(block, &total, self.b.bool(true));
                }
            })
        })
    }

    /// The axis to unroll and jam, if its rows have a load in common, as in a matrix times a vector. A few
    /// rows then share that load and the overhead of the loop.
    fn jammed_axis(self) -> Option<usize> {
        let (Self { kernel, model, schedule, .. }, axis) = (self, self.kernel.axes.parallel.checked_sub(1)?);
        let is_shared = |load: &Stream| !load.index.axes.has(axis) && load.index.axes.has(schedule.lanes);
        let is_plain =
            schedule.nest == Nest::Along && schedule.unrolled == AxisSet::default() && kernel.stored == 0;
        (is_plain
            && kernel.commutes()
            && kernel.scan.is_none()
            && kernel.outputs().len() == 1
            && model.lanes > 1
            && model.work <= MOST_JAMMED_WORK
            && model.extents[axis].is_none_or(|rows| rows >= JAMMED_ROWS)
            && !model.needs_batches()
            && model.loads.iter().any(is_shared))
        .then_some(axis)
    }

    /// The total of a block of each of some rows. A scan also stores its results.
    pub fn fold_along(self, copies: &[Self], block: Range<Val<'b>>) -> Vec<Vec<Val<'b>>> {
        let (kernel, model) = (self.kernel, self.model);
        let combiner = Combiner::of(self, block.start).of_rows(copies.len());
        let lanes = model.lanes.min(model.columns().map_or(u32::MAX, |columns| 1 << columns.ilog2()));
        let (rows, identity) = (Rows { loops: self, copies, combiner, lanes }, combiner.identity());
        let accumulators = match model.is_reorderable() && lanes > 1 {
            true => (ACCUMULATORS / combiner.zeros().len()).max(if copies.len() == 1 { 2 } else { 1 }),
            false => 1,
        };
        let accumulators = 1 << accumulators.ilog2();
        let is_batched = lanes > 1 && copies.len() == 1 && model.needs_batches();
        let mut spans = self.spans(lanes * accumulators);
        // The blocks of a histogram grow with its bins, so `block_len` does not bound them.
        let may_be_long = model.block_len > BATCH_LEN.into() || kernel.scatter.is_some();
        if is_batched && spans.is_empty() && may_be_long {
            spans.push(BATCH_LEN);
        }
        let carries = if kernel.is_running() { Self::carries_of(copies, block.start) } else { Vec::new() };
        let leaf = |span: Range<Val<'b>>, lefts: &[LeftTotal<'b>]| {
            let fold = |source: Source<'_, 'b>| match model.is_reorderable() {
                true => rows.fold(span.clone(), accumulators, source),
                false => rows.scan(span.clone(), lefts, source),
            };
            if !is_batched {
                return fold(&|column| {
                    combiner
                        .enter(&Vec::from_iter(copies.iter().flat_map(|copy| copy.operands(column))), column)
                });
            }
            let len = spans.first().map_or(model.block_len, |&span| span.into());
            let cells = Cells::new(self.b, combiner.zeros().iter().map(|zero| zero.ty()), len);
            let keep = |column, operands: Vec<Val<'b>>| {
                cells.put(column - span.start, &combiner.enter(&operands, column))
            };
            copies[0].by_regions(None, span.clone(), |loops, column| loops.operands(column), keep);
            fold(&|column| cells.get(column - span.start))
        };
        let total = self.cascade(combiner, block, &spans, identity.as_deref(), &carries, &leaf);
        total.chunks(combiner.width()).map(|total| combiner.leave(total)).collect()
    }

    /// Visits an element, and gives the operands of the folds without any key.
    fn operands(self, column: Val<'b>) -> Vec<Val<'b>> {
        self.visit(column).0.split_off(self.kernel.scatter.is_some().into())
    }
}

impl<'b> Rows<'_, 'b> {
    /// Runs `lane` in all the lanes of one vector, and gives the total that the first lane ends with.
    fn in_lanes(self, lane: impl FnOnce(Val<'b>) -> Vec<Val<'b>>) -> Vec<Val<'b>> {
        let (loops, zero) = (self.loops, self.loops.index(0));
        let cells = Cells::new(loops.b, self.combiner.zeros().iter().map(|zero| zero.ty()), 1);
        loops.for_each(LoopKind::Lanes, up_to(loops.index(self.lanes.into())), |number| {
            cells.put(zero, &self.combiner.exchange(Exchange::First, &lane(number), None));
        });
        cells.get(zero)
    }

    /// Casts a lane's number to the integer type whose lanes fill one register, so that comparing it takes
    /// one instruction.
    fn narrow(self, number: Val<'b>) -> Val<'b> {
        number.cast(Type::sint(8 * (self.loops.model.isa.vector_bytes() / self.loops.model.lanes)))
    }

    /// Folds a span in any order. The last vector may overlap the one before, so `source` may see a column
    /// twice and its effects must be idempotent.
    fn fold(self, span: Range<Val<'b>>, accumulators: u32, source: Source<'_, 'b>) -> Vec<Val<'b>> {
        let (Self { loops, combiner, lanes, .. }, len) = (self, span.end - span.start);
        let init = combiner.identity().unwrap_or_else(|| match lanes {
            1 => loops.b.branch(len.equals(0), || combiner.zeros(), || source(span.start)),
            _ => source(span.start),
        });
        let one_by_one = || {
            loops.by_steps(span.clone(), 1, &init, |column, total| combiner.combine(total, &source(column)))
        };
        let each_lane = |lane: Val<'b>| {
            let rest = span.end - (len & (lanes * accumulators - 1));
            let all = loops.by_steps(
                span.start..rest,
                lanes * accumulators,
                &init.repeat(accumulators as usize),
                |first, all| {
                    let absorb = |(k, total)| combiner.combine(total, &source(first + lane + k * lanes));
                    (0..).zip(all.chunks(init.len())).flat_map(absorb).collect()
                },
            );
            let mut totals = Vec::from_iter(all.chunks(init.len()).map(<[_]>::to_vec));
            while totals.len() > 1 && rest != span.start {
                totals = totals.chunks(2).map(|pair| combiner.merge(&pair[0], &pair[1])).collect();
            }
            let whole = span.end - (len & (lanes - 1));
            let absorb = |first: Val<'b>, total: &[Val<'b>]| combiner.combine(total, &source(first + lane));
            let total = match accumulators {
                1 => totals.swap_remove(0),
                _ => loops.by_steps(rest..whole, lanes, &totals[0], absorb),
            };
            // The last step goes back to stay within the span, and ignores what it sees again.
            let last = || {
                let is_new = self.narrow(lane).ge(self.narrow(whole + lanes - span.end));
                choose(is_new, &absorb(span.end - lanes, &total), &total)
            };
            let total = loops.b.branch(whole.lt(span.end), last, || total.clone());
            (0..lanes.ilog2()).rev().fold(total, |total, bit| {
                combiner.merge(&total, &combiner.exchange(Exchange::Butterfly(1 << bit), &total, None))
            })
        };
        if lanes == 1 {
            one_by_one()
        } else {
            loops.b.branch(len.lt(lanes), one_by_one, || self.in_lanes(each_lane))
        }
    }

    /// Scans a span, which must not be empty, and gives its total. Each stored prefix has `lefts` combined in
    /// front of it.
    fn scan(self, span: Range<Val<'b>>, lefts: &[LeftTotal<'b>], source: Source<'_, 'b>) -> Vec<Val<'b>> {
        let (Self { loops, combiner, lanes, .. }, identity) = (self, self.combiner.identity());
        let init = identity.clone().unwrap_or_else(|| combiner.zeros());
        let after = |first: Val<'b>, total: &[Val<'b>], prefix: &[Val<'b>]| {
            let exists = if identity.is_some() { loops.b.bool(true) } else { first.differs(span.start) };
            combiner.prepend(&[LeftTotal { exists, total: total.to_vec() }], prefix)
        };
        let whole = span.end - ((span.end - span.start) & (lanes - 1));
        let total = self.in_lanes(|lane| {
            loops.by_steps(span.start..whole, lanes, &init, |first, total| {
                if !loops.kernel.is_running() {
                    // Only the total is needed. A butterfly's first lane combines in the same tree as the
                    // last lane of Sklansky's network, so both passes of the scan round alike.
                    let sum = (0..lanes.ilog2()).fold(source(first + lane), |sum, bit| {
                        combiner.combine(&sum, &combiner.exchange(Exchange::Butterfly(1 << bit), &sum, None))
                    });
                    return after(first, total, &sum);
                }
                let prefix = (0..lanes.ilog2()).fold(source(first + lane), |prefix, bit| {
                    let left = combiner.exchange(Exchange::LeftTotal(1 << bit), &prefix, Some(&init));
                    match identity {
                        Some(_) => combiner.combine(&left, &prefix),
                        None => choose(
                            (self.narrow(lane) & 1 << bit).differs(0),
                            &combiner.combine(&left, &prefix),
                            &prefix,
                        ),
                    }
                });
                Loops::store_prefixes(
                    self.copies,
                    combiner,
                    first + lane,
                    lefts,
                    &after(first, total, &prefix),
                );
                after(first, total, &combiner.exchange(Exchange::Last, &prefix, None))
            })
        });
        loops.by_steps(whole..span.end, 1, &total, |column, total| {
            let total = after(column, total, &source(column));
            Loops::store_prefixes(self.copies, combiner, column, lefts, &total);
            total
        })
    }
}
