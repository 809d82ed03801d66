//! Finds the schedules that are legal for a kernel, from its strides and its constant extents, and
//! takes the one that [costs](super::cost) least.

use super::choice::{Nest, Schedule};
use super::combiner::lane_bytes;
use super::shared::SharedWork;
use crate::analysis::affine::{Affine, Stream, Stride, Strides};
use crate::ir::{Inst, Op, Type, Value};
use crate::kernel::{AxisSet, Form, Kernel, Variant};
use crate::schedule::sides::Sides;
use crate::target::Isa;

/// The most operations in an unrolled body, and the most copies of an element.
const MOST_UNROLLED_SIZE: usize = 1200;
const MOST_COPIES: u64 = 64;
/// The most operations in an element that is computed where it is combined.
const MOST_INLINED_SIZE: usize = 300;
/// The most operations in a combiner that a scan applies to whole vectors.
const MOST_SCANNED_SIZE: usize = 100;
/// The columns that a lane takes while its total stays in a register, unless they lie far apart.
pub(super) const NEAR_RUN: u64 = 256;

/// What is known of a specialised kernel.
pub(super) struct Model<'k> {
    pub kernel: &'k Kernel,
    pub variant: &'k Variant,
    pub isa: Isa,
    pub block_len: u64,
    pub can_fault: bool,
    /// The extent of each axis, if it is a constant.
    pub extents: Vec<Option<u64>>,
    pub loads: Vec<Stream>,
    /// What it stores at each position.
    pub stores: Vec<Stream>,
    /// The operations of an element.
    pub size: usize,
    /// The operations of an element that compute data, rather than indices or tests, and access no memory.
    pub work: f32,
    /// The operations of the combiners.
    pub combining: usize,
    /// The lanes that fill a register with its widest numbers.
    pub lanes: u32,
    /// As [`Kernel::tag_column`].
    pub tag: Option<usize>,
}

impl<'k> Model<'k> {
    pub fn of(kernel: &'k Kernel, variant: &'k Variant, block_len: u64, isa: Isa) -> Self {
        let extents = Vec::from_iter(kernel.axes.extents.iter().map(|&extent| variant.constant(extent)));
        // Both passes of a nested scan must combine in the same order, so both are modelled as the one that
        // stores.
        let (func, stored) = (
            &*kernel.element_without_carries(),
            if kernel.is_nested() { kernel.folds[0].width() } else { kernel.stored },
        );
        let strides = Strides::of(func, &kernel.axes, &extents);
        let position = match kernel.form {
            Form::Update { .. } => strides[func.body.results[0]].clone(),
            _ => Affine::of_index(Op::Position, &kernel.axes, &extents),
        };
        let is_data =
            |inst: &&Inst| ![Type::U64, Type::Bool].contains(&inst.ty) || matches!(inst.op, Op::Load(_));
        let data = func.insts.values().filter(is_data);
        let tag = kernel.tag_column();
        let totals =
            kernel.outputs().enumerate().filter(|&(k, _)| Some(k) != tag.map(|tag| kernel.stored + tag));
        let widest = data.clone().map(|inst| inst.ty).chain(totals.map(|(_, ty)| ty)).map(lane_bytes).max();
        Self {
            loads: strides.loads().collect(),
            stores: kernel.outputs().take(stored).map(|ty| Stream { ty, index: position.clone() }).collect(),
            size: func.size(),
            work: data.filter(|inst| inst.op.access().is_none()).map(|inst| func.size_of(inst)).sum::<usize>()
                as f32,
            combining: kernel.folds.iter().map(|fold| fold.combine.cost() - 1).sum(),
            lanes: widest.filter(|&bytes| bytes <= 8).map_or(1, |bytes| (isa.vector_bytes() / bytes).max(1)),
            can_fault: kernel.can_fault(),
            kernel,
            variant,
            isa,
            block_len,
            extents,
            tag,
        }
    }

    /// The schedule that costs least.
    pub fn best(&self) -> Schedule {
        let (kernel, last) = (self.kernel, self.kernel.axes.rank() - 1);
        let plain = |nest| Schedule { nest, lanes: last, unrolled: AxisSet::default() };
        if kernel.scatter.is_some() {
            return plain(Nest::Scatter);
        }
        if kernel.is_recurrence() {
            let lanes = (0..kernel.axes.parallel).rfind(|&axis| self.extents[axis] != Some(1));
            return Schedule { lanes: lanes.unwrap_or(last), ..plain(Nest::Recurrence) };
        }
        if kernel.is_in_order() {
            return plain(Nest::Serial);
        }
        if kernel.folds.is_empty() && !kernel.has_coordinates() {
            return plain(Nest::Flat);
        }
        let mut all = vec![plain(if kernel.folds.is_empty() { Nest::Direct } else { Nest::Ordered })];
        if self.extents[last].is_some() && self.can_merge() {
            all.push(Schedule { lanes: last - 1, ..plain(Nest::Merged) });
        }
        let parallel = if kernel.folds.is_empty() { last + 1 } else { kernel.axes.parallel };
        for first in (0..=parallel).rev() {
            let trailing: AxisSet = (first..parallel).collect();
            // Faults are reported in the order of the positions, so only the last axes can then be unrolled.
            let others =
                (0..first).filter(|_| !self.can_fault).map(|axis| trailing | [axis].into_iter().collect());
            for unrolled in [trailing].into_iter().chain(others).filter(|&axes| self.can_unroll(axes, 1)) {
                self.add_schedules(unrolled, parallel, &mut all);
            }
        }
        let costs = all.into_iter().map(|schedule| (self.cost(schedule), schedule));
        costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a schedule").1
    }

    /// Adds the legal schedules that unroll these of the first `parallel` axes.
    fn add_schedules(&self, unrolled: AxisSet, parallel: usize, all: &mut Vec<Schedule>) {
        let (kernel, mut add) = (self.kernel, |nest, lanes| all.push(Schedule { nest, lanes, unrolled }));
        let looped = Vec::from_iter((0..parallel).filter(|&axis| !unrolled.has(axis)));
        let is_plain = self.copies(unrolled) == Some(1);
        if !kernel.folds.is_empty()
            && self.obstacle_to_lanes().is_none()
            && (is_plain || !self.needs_batches())
        {
            add(Nest::Along, kernel.axes.rank() - 1);
        }
        let Some((&last, earlier)) = looped.split_last().filter(|_| !kernel.combiner_loops()) else { return };
        if kernel.folds.is_empty()
            || self.columns().is_some_and(|columns| columns <= self.run(last).min(self.block_len))
        {
            add(Nest::Direct, last);
        }
        if self.can_fault {
            return;
        }
        if !kernel.folds.is_empty() {
            looped.iter().rev().for_each(|&lanes| add(Nest::Across, lanes));
        }
        for &down in earlier.iter().rev().filter(|_| is_plain) {
            match kernel.folds.is_empty() {
                true if kernel.form == Form::Parallel
                    && !kernel.has_loop()
                    && kernel.stored_bytes() <= 32 =>
                {
                    add(Nest::Transposed(down), last)
                }
                false if Sides::of(kernel, &self.extents, [down, last]).is_some() => {
                    add(Nest::Packed(down), last)
                }
                _ => {}
            }
        }
    }

    /// Whether a map's last two axes can be one loop: the last has a constant extent, and for every load the
    /// end of that axis is next to the start of the following line.
    fn can_merge(&self) -> bool {
        let last = self.kernel.axes.rank() - 1;
        let goes_on = |load: &Stream| match (self.extents[last], &load.index.strides[..]) {
            (Some(extent), &[.., Stride::Exact(outer), Stride::Exact(inner)]) => {
                inner.checked_mul(extent as i64) == Some(outer) && !load.index.piecewise.has(last)
            }
            _ => false,
        };
        let func = &self.kernel.element;
        let strides = Strides::of(func, &self.kernel.axes, &self.extents);
        let is_coordinate = |&value: &Value| {
            let Affine { strides, axes, .. } = &strides[value];
            func.ty(value) == Type::U64
                && (last.max(1) - 1..=last).any(|axis| axes.has(axis) && strides[axis] != Stride::Irregular)
        };
        // In a merged loop the last coordinate runs past its extent. That is right in an index, but not in
        // data or a test.
        let reveals_coordinate = |inst: &Inst| {
            inst.op == Op::Cast && is_coordinate(&inst.args[0])
                || inst.ty == Type::Bool
                    && inst.args.iter().any(|&arg| is_coordinate(&arg) && strides[arg].axes.has(last))
        };
        let is_hidden = !func.any(reveals_coordinate)
            && !func.body.results.iter().any(is_coordinate)
            && func.body.nesting() == 0;
        self.kernel.folds.is_empty()
            && self.kernel.form == Form::Parallel
            && !self.can_fault
            && last > 0
            && is_hidden
            && self.loads.iter().all(goes_on)
    }

    /// Why neighbouring columns of a fold or a scan cannot be combined in the lanes of a vector, if they cannot.
    pub fn obstacle_to_lanes(&self) -> Option<&'static str> {
        let combiner = &self.kernel.folds[0].combine;
        let is_slow =
            |inst: &Inst| matches!(inst.op, Op::Math(_) | Op::Div | Op::Rem) || lane_bytes(inst.ty) > 8;
        match () {
            _ if self.is_reorderable() => None,
            _ if !self.kernel.is_running() && !self.kernel.is_nested() => {
                Some("its combiner is not known to commute")
            }
            _ if combiner.any(|inst| inst.op.can_fault()) => Some("its combiner can fail"),
            _ if self.lanes < 4 => Some("few of its numbers fit a vector"),
            _ if combiner.body.nesting() > 0 => Some("its combiner branches"),
            _ if combiner.any(is_slow) || self.combining > MOST_SCANNED_SIZE => {
                Some("its combiner is costly")
            }
            _ => None,
        }
    }

    /// Whether the emitter has prefetches, and the rows may be long enough to use them.
    pub fn gains_by_prefetching(&self) -> bool {
        self.isa >= Isa::Avx2 && self.extents[self.kernel.axes.rank() - 1].is_none_or(|len| len > MOST_COPIES)
    }

    /// Whether a product and a sum are one instruction.
    pub fn has_fused_products(&self) -> bool {
        self.isa.has_fma()
    }

    /// Whether a fold may take its columns in any order.
    pub fn is_reorderable(&self) -> bool {
        self.kernel.commutes() || self.tag.is_some()
    }

    /// Whether [`Nest::Along`] first computes the elements into scratch space, in a loop of their own. Unlike
    /// the loop that combines, that one can be split into regions, holds one copy of the element, and may
    /// stay scalar.
    pub fn needs_batches(&self) -> bool {
        let (element, last) = (self.kernel.element_without_carries(), self.kernel.axes.rank() - 1);
        self.can_fault
            // A fold with a tag starts from its first element, which an empty row must not store.
            || self.tag.is_some() && self.kernel.stored > 0
            || element.cost() > MOST_INLINED_SIZE
            || element.any(|inst| matches!(inst.op, Op::Math(_)))
            || SharedWork::of_element(&element, &self.kernel.axes, last).is_some()
            || self.loads.iter().any(|load| load.index.piecewise.has(last))
    }

    /// The number of columns, if it is a constant.
    pub fn columns(&self) -> Option<u64> {
        self.copies(self.kernel.axes.inner().collect())
    }

    /// The number of elements that some axes span, if it is a constant.
    pub fn copies(&self, axes: AxisSet) -> Option<u64> {
        axes.iter().map(|axis| self.extents[axis]).product()
    }

    /// Whether a body may hold `times` elements for each place along these axes.
    pub fn can_unroll(&self, axes: AxisSet, times: u64) -> bool {
        self.copies(axes).map(|copies| copies * times).is_some_and(|copies| {
            copies == 1
                || copies <= MOST_COPIES
                    && copies as usize * (self.size + self.combining) <= MOST_UNROLLED_SIZE
        })
    }

    /// The inner axes that [`Nest::Direct`] unrolls too: as many of the last as there is room for.
    pub fn unrolled_columns(&self, unrolled: AxisSet) -> AxisSet {
        let (inner, rows) = (self.kernel.axes.inner(), self.copies(unrolled).unwrap_or(1));
        let suffixes = inner.clone().map(|first| (first..inner.end).collect());
        suffixes
            .into_iter()
            .find(|&axes| !self.kernel.folds.is_empty() && self.can_unroll(axes, rows))
            .unwrap_or_default()
    }

    /// The columns that a lane takes at a time, when lanes run along this parallel axis.
    pub fn run(&self, lanes: usize) -> u64 {
        let last = self.kernel.axes.rank() - 1;
        let is_far =
            |at: &Stream| at.index.axes.has(lanes) && !matches!(at.index.strides[last], Stride::Exact(_));
        match self.loads.iter().chain(&self.stores).any(is_far) {
            false => NEAR_RUN,
            // Each column is a stream of its own, and so is the prefetch of the next run.
            true if self.has_many_streams() => 8,
            true => 4,
        }
    }

    /// Whether the caches keep more than eight streams that lie a power of two apart. The processors with AVX2
    /// alone have eight ways in their L1 cache, and many in L2 too.
    pub fn has_many_streams(&self) -> bool {
        self.isa != Isa::Avx2
    }
}
