//! What a schedule costs: a rough count of instructions for each position.
//!
//! It depends on nothing but the variant and the instruction set, so the order of a fold's operations
//! is the same on every run.

use super::choice::{Nest, Schedule};
use super::model::Model;
use super::regions::is_worth_staging;
use crate::analysis::affine::{LEAST_PERIOD, Stream, Stride};
use crate::ir::{CHUNK_BYTES, Type};
use crate::vectorize::MOST_INTERLEAVED;

/// The cost of loading or storing one lane on its own, and the extra cost if each lane is in another cache
/// line.
const GATHER: f32 = 2.5;
const MISS: f32 = 3.0;
/// The cost of a step of a loop, with its addresses.
const STEP: f32 = 5.0;
/// The guess for an extent that is not a constant.
const USUAL_EXTENT: u64 = 256;

impl Model<'_> {
    /// Whether an access moves each lane on its own.
    pub fn gathers(&self, stream: &Stream, axis: usize, schedule: Schedule) -> bool {
        self.vector_access(stream, axis, schedule, 1).is_none()
    }

    /// The instructions for each register of an access along `axis`, or `None` if it is a gather or a
    /// scatter. A strided access moves whole vectors only if its unrolled copies cover `least` scalars of
    /// each step, or all of them. A store must cover all.
    fn vector_access(
        &self,
        Stream { ty, index }: &Stream,
        axis: usize,
        schedule: Schedule,
        least: u64,
    ) -> Option<f32> {
        let (unrolled, has_regions) = match schedule.nest {
            Nest::Direct => (schedule.unrolled | self.unrolled_columns(schedule.unrolled), true),
            Nest::Across | Nest::Transposed(_) => (schedule.unrolled, false),
            _ => {
                let is_divided = self.kernel.axes.inner().len() > 1;
                let has_long_runs =
                    !is_divided || self.extents[axis].is_none_or(|extent| extent >= LEAST_PERIOD);
                (schedule.unrolled, has_long_runs && self.copies(schedule.unrolled) == Some(1))
            }
        };
        let Stride::Exact(stride) = index.strides[axis] else { return None };
        let parts = u64::from(ty.part_count());
        let (step, chunk) =
            (stride.unsigned_abs() * parts, u64::from((CHUNK_BYTES / ty.part().bytes()).max(1)));
        // The unrolled axes whose copies of this access fall in the gaps between its lanes.
        let is_near = |&other: &usize| match index.strides[other] {
            Stride::Exact(by) => (1..stride.abs()).contains(&by.abs()),
            _ => false,
        };
        let fields =
            self.copies(unrolled.iter().filter(is_near).collect())?.min(stride.unsigned_abs()) * parts;
        let reach = unrolled.iter().filter(is_near).map(|other| self.extent(other)).product::<u64>();
        let shuffles = match step {
            _ if index.piecewise.has(axis) && !has_regions => return None,
            0 | 1 => return Some(1.0),
            _ if least == 1 && schedule.nest == Nest::Direct && is_worth_staging(step, reach) => {
                return Some(1.2);
            }
            _ if fields < least.min(step) => return None,
            _ if step > chunk && fields >= chunk => {
                (4 + u64::from(chunk.ilog2())) * fields.next_multiple_of(chunk) / fields
            }
            _ if step > MOST_INTERLEAVED.into() || step >= chunk * fields => return None,
            _ => 2 * step / fields + 2 * step.min(chunk) - 1,
        };
        Some((shuffles * parts) as f32)
    }

    /// The cost of an element with `lanes` of them side by side along `axis`.
    fn element(&self, axis: usize, lanes: f32, schedule: Schedule) -> f32 {
        let access = |stream: &Stream, least| match self.vector_access(stream, axis, schedule, least) {
            Some(cost) => cost / lanes,
            None if stream.index.strides[axis] == Stride::Large => GATHER + MISS,
            None => GATHER,
        };
        let stores = self.stores.iter().filter(|_| !matches!(schedule.nest, Nest::Transposed(_)));
        let accesses =
            self.loads.iter().map(|load| access(load, 1)).chain(stores.map(|store| access(store, u64::MAX)));
        accesses.sum::<f32>() + self.work / lanes
    }

    fn extent(&self, axis: usize) -> u64 {
        self.extents[axis].unwrap_or(USUAL_EXTENT)
    }

    /// The lanes that do work in the average vector along an axis of this extent.
    fn busy_lanes(&self, extent: u64) -> f32 {
        let lanes = u64::from(self.lanes).max(2).min(1 << extent.ilog2());
        extent as f32 / extent.div_ceil(lanes) as f32
    }

    /// The cost of a legal schedule.
    pub fn cost(&self, schedule @ Schedule { nest, lanes: axis, unrolled }: Schedule) -> f32 {
        let (kernel, combining) = (self.kernel, self.combining as f32);
        let columns = if kernel.folds.is_empty() {
            1
        } else {
            kernel.axes.inner().map(|axis| self.extent(axis)).product()
        };
        let extent = if matches!(nest, Nest::Along | Nest::Ordered) { columns } else { self.extent(axis) };
        let (lanes, rows) = (self.busy_lanes(extent), self.copies(unrolled).unwrap_or(1) as f32);
        let (columns, extent, rounds) = (columns as f32, extent as f32, lanes.log2().ceil());
        let totals = (kernel.outputs().len() - kernel.stored) as f32;
        let edges = self.loads.iter().filter(|load| load.index.piecewise.has(axis)).count() as f32;
        // Unrolled copies take longer to compile, so a tie goes to the schedule with fewer.
        let own = self.element(axis, lanes, schedule) + (rows - 1.0) * 1e-3;
        match nest {
            Nest::Merged => self.element(axis + 1, lanes, schedule),
            Nest::Direct => {
                let row = (STEP + self.loads.len() as f32) / (rows * columns) + edges * 3.0;
                own + (combining + totals / columns) / lanes + row / extent
            }
            Nest::Transposed(down) => {
                let exchange =
                    6.0 * kernel.stored as f32 / lanes + STEP / extent.min(self.extent(down) as f32);
                self.element(down, self.busy_lanes(self.extent(down)), schedule) + exchange
            }
            Nest::Across => {
                let scratch = 4.0 * totals / (self.run(axis) as f32).min(columns) + 4.0 * totals / columns;
                let is_scattered = (axis + 1..kernel.axes.parallel).any(|later| !unrolled.has(later));
                let results = if is_scattered { totals * GATHER / columns } else { 0.0 };
                own + (combining + scratch + 0.1) / lanes + STEP / (extent * rows) + results
            }
            Nest::Packed(down) => {
                let [height, width] = self.registers();
                let padded = |extent: u64, step: u64| extent.next_multiple_of(step) as f32 / extent as f32;
                let waste = padded(self.extent(down), height) * padded(self.extent(axis), width);
                let packing = (2.0 + self.work) * (1.0 / extent + 1.0 / self.extent(down) as f32);
                (0.5 * (self.work + combining + 1.0) * waste + 12.0 * totals / columns) / lanes + packing
            }
            Nest::Along => {
                let round = combining + 2.0 * totals;
                let row = (3.0 * STEP / rows + rounds * round) / extent;
                let scanning = if self.is_reorderable() { 0.0 } else { rounds * round };
                let rest = if self.is_reorderable() {
                    0.0
                } else {
                    extent % f32::from(1u8 << lanes.log2().ceil() as u8)
                };
                own + (combining + scanning) / lanes + row + rest * (own * lanes + combining) / extent
            }
            _ => own + combining + 2.0 * totals + 8.0 * STEP / extent,
        }
    }

    /// The height and the width of the register block of a packed tile.
    pub fn registers(&self) -> [u64; 2] {
        let bytes = self.kernel.outputs().map(Type::bytes).sum::<u32>().next_power_of_two();
        // Two registers a row, and a few left for the operands.
        let rows = if self.size > 64 { 2 } else { self.isa.registers() * 3 / 8 };
        [rows.into(), (2 * self.isa.vector_bytes() / bytes).clamp(4, 32).into()]
    }
}
