//! Cuts a launch into dispatches that each fit the device's bindings.
//!
//! The first cuts follow the edges of the pieces, so a kernel that reads where it writes binds one
//! piece of each column. A range that reaches more than can be bound is halved until it fits.

use std::ops::Range;

use super::bindings::{Arrangement, Binding};
use super::shader::{Arg, DISPATCH_WORDS};
use super::tiling::WARP;
use super::{Layout, Schedule, Workload, canary, fold, recurrence};
use crate::analysis::Indices;
use crate::kernel::{Kernel, Scatter, Size};

/// Offsets within a dispatch are `u32`s, and the keys of its elements leave the top bit free.
const MOST_POSITIONS: u64 = 1 << 30;

/// More halvings than this mean that the reads have no locality, and would take a dispatch each.
const MOST_HALVINGS: usize = 1 << 18;

/// One run of a kernel over its whole grid.
pub struct Launch<'a> {
    /// The index analysis of the kernel.
    pub indices: &'a Indices,
    /// Its arguments.
    pub arguments: &'a [u64],
    /// The number of elements in each of its columns.
    pub lens: &'a [u64],
    /// The most workgroups along one dimension of a dispatch.
    pub most_groups: u32,
}

/// One run of a shader over some of the units. Those with lower positions come first.
#[derive(Debug, Clone)]
pub struct Dispatch {
    /// Which shader.
    pub layout: Layout,
    /// Its storage buffers.
    pub bindings: Vec<Binding>,
    /// Its arguments.
    pub arguments: Vec<u32>,
    /// Its workgroups, along two dimensions.
    pub groups: [u32; 2],
    /// The number of its units.
    pub units: u64,
}

impl Schedule {
    /// The size of a launch.
    pub fn workload(&self, launch: &Launch) -> Workload {
        let Grid { units, units_per_group, unit_len, columns, .. } = Grid::new(self, launch);
        Workload { units, units_per_group, unit_len: unit_len.min(columns).max(1) }
    }

    /// The dispatches for some units of a launch, or `None` if their reads are too scattered to be
    /// bound. The units start where the [`Workload`] allows a cut.
    pub fn dispatches(&self, launch: &Launch, units: Range<u64>) -> Option<Vec<Dispatch>> {
        let grid = Grid::new(self, launch);
        let (mut dispatches, mut pending, mut halvings) = (Vec::new(), Vec::new(), 0);
        let (mut start, run) = (units.start, u64::from(self.tiling.grain));
        while start < units.end {
            let end = pending.pop().unwrap_or_else(|| grid.next_cut(start).min(units.end));
            if let Some(found) = grid.cover(start..end) {
                dispatches.extend(found);
                start = end;
            } else if end - start > run && halvings < MOST_HALVINGS {
                pending.extend([end, start + ((end - start) / 2).next_multiple_of(run)]);
                halvings += 1;
            } else {
                return None;
            }
        }
        Some(dispatches)
    }
}

/// The units of a launch.
struct Grid<'a> {
    schedule: &'a Schedule,
    launch: &'a Launch<'a>,
    units: u64,
    columns: u64,
    /// The positions in a full unit.
    unit_len: u64,
    units_per_row: u64,
    /// The invocations that share a block.
    lanes: u32,
    units_per_group: u64,
}

impl<'a> Grid<'a> {
    fn new(schedule: &'a Schedule, launch: &'a Launch) -> Self {
        let (columns, tiling) = (launch.arguments[Kernel::COLUMNS], &schedule.tiling);
        let (unit_len, units_per_row, lanes, units_per_group) = if schedule.kernel.scatter.is_some() {
            let block_len = launch.arguments[Size::BlockLen.of(&schedule.kernel)];
            (block_len, columns.div_ceil(block_len).max(1), tiling.workgroup_size, 1)
        } else if schedule.kernel.is_recurrence() {
            (columns.max(1), 1, 1, tiling.workgroup_size)
        } else if schedule.kernel.folds.is_empty() {
            (1, columns, 1, tiling.tile())
        } else {
            let lanes = tiling.lanes(launch.arguments[Kernel::ROWS], columns.min(tiling.block_len));
            (
                tiling.block_len,
                columns.div_ceil(tiling.block_len).max(1),
                lanes,
                tiling.workgroup_size / lanes,
            )
        };
        let tile_len = schedule.product.as_ref().and_then(|product| product.tile_len(launch.arguments));
        let (units, units_per_group) =
            (launch.arguments[Kernel::ROWS] * units_per_row, tile_len.unwrap_or(units_per_group.into()));
        Self { schedule, launch, units, columns, unit_len, units_per_row, lanes, units_per_group }
    }

    /// The first position of a unit.
    fn position(&self, unit: u64) -> u64 {
        unit / self.units_per_row * self.columns + unit % self.units_per_row * self.unit_len
    }

    /// The positions that some units may have. Interleaved blocks have any of their group's.
    fn positions(&self, units: &Range<u64>) -> Range<u64> {
        let group = if self.schedule.tiling.is_interleaved { WARP } else { 1 };
        let [first, end] = [units.start, units.end].map(|unit| unit % self.units_per_row);
        let after = end.next_multiple_of(group).min(self.units_per_row) - end;
        self.position(units.start - first % group)..self.position(units.end + after)
    }

    /// Whether every dispatch can bind every column whole.
    fn binds_all(&self) -> bool {
        let (schedule, lens) = (self.schedule, self.launch.lens);
        lens.len() <= schedule.target.max_columns
            && schedule.column_types().zip(lens).all(|(ty, &len)| len <= schedule.gpu().piece_len(ty))
    }

    fn unit_at(&self, position: u64) -> u64 {
        position / self.columns * self.units_per_row + position % self.columns / self.unit_len
    }

    /// The workgroups that run some units.
    fn groups(&self, units: &Range<u64>) -> u64 {
        let (product, arguments) = (self.schedule.product.as_ref(), self.launch.arguments);
        match product.filter(|product| product.tile_len(arguments).is_some()) {
            Some(product) => product.groups(arguments, units, self.units_per_row),
            None if let Some(tiles) = &self.schedule.tiles => tiles.cover(units, self.columns).1,
            None => (units.end - units.start).div_ceil(self.units_per_group),
        }
    }

    fn holds_totals(&self, column: usize) -> bool {
        column >= self.schedule.kernel.inputs.len() + self.schedule.kernel.stored
    }

    /// The end of the longest dispatch from `start` that keeps to one piece of each aligned column.
    fn next_cut(&self, start: u64) -> u64 {
        let schedule = self.schedule;
        let mut most = u64::from(self.launch.most_groups).pow(2).saturating_mul(self.units_per_group);
        most = most.min(MOST_POSITIONS / self.unit_len.min(self.columns).max(1));
        if !schedule.kernel.folds.is_empty() {
            // Half the limit leaves room for the idle workgroups that fill out a two-dimensional dispatch.
            most = most.min((fold::MOST_INVOCATIONS / 2 / self.lanes).into());
        }
        let mut end = self.units.min(start + most);
        let aligned =
            if schedule.kernel.scatter.is_some() { schedule.kernel.inputs.len() } else { usize::MAX };
        for (column, (ty, &len)) in schedule.column_types().zip(self.launch.lens).enumerate().take(aligned) {
            let piece_len = schedule.gpu().piece_len(ty);
            let next_edge = |index: u64| (index + 1).next_multiple_of(piece_len);
            if self.holds_totals(column) {
                end = end.min(next_edge(start));
            } else if self.columns > 0 && next_edge(self.position(start)) < len {
                end = end.min(self.unit_at(next_edge(self.position(start))));
            }
        }
        // A block may lie across an edge, and so may a run if elements are huge.
        let run = u64::from(schedule.tiling.grain);
        self.units.min(end.max(start + 1).next_multiple_of(run))
    }

    /// The dispatches that run these units, if what they touch can be bound. A kernel that scatters
    /// runs them once for each window of its outputs.
    fn cover(&self, units: Range<u64>) -> Option<Vec<Dispatch>> {
        let (kernel, gpu) = (&self.schedule.kernel, self.schedule.gpu());
        let dispatch = |window: Option<Range<u64>>| {
            let arrangement = self.schedule.arrange(&self.ranges(units.clone(), window.clone()))?;
            Some(self.dispatch(units.clone(), window, arrangement))
        };
        if kernel.is_recurrence() {
            return self.cover_by_columns(units);
        }
        let size = |size: Size| self.launch.arguments[size.of(kernel)];
        let (reach, may_be_cut) = match kernel.scatter {
            None if self.groups(&units) > u64::from(self.launch.most_groups).pow(2) => return None,
            None => return Some(vec![dispatch(None)?]),
            Some(Scatter::Private) => {
                let cells = size(Size::Copies) * size(Size::Bins);
                (units.start * cells..units.end * cells, units.end - units.start == 1)
            }
            Some(_) => (0..size(Size::WindowEnd), true),
        };
        let in_windows = |len: u64| {
            let window = |k: u64| reach.start.max(k * len)..reach.end.min((k + 1) * len);
            (reach.start / len..reach.end.div_ceil(len)).map(|k| dispatch(Some(window(k)))).collect()
        };
        let longest = kernel.outputs().map(|ty| gpu.piece_len(ty)).min().filter(|_| may_be_cut);
        let mut lens = std::iter::successors(longest, |len| (*len > 1).then_some(len / 2));
        dispatch(Some(reach.clone())).map(|whole| vec![whole]).or_else(|| lens.find_map(in_windows))
    }

    /// The dispatches for some rows of a recurrence, one for each window of its columns. If the rows lie
    /// apart in memory, it is better for the caller to halve them than to shrink the window.
    fn cover_by_columns(&self, rows: Range<u64>) -> Option<Vec<Dispatch>> {
        let dispatch = |window: Range<u64>| {
            let arrangement =
                self.schedule.arrange(&self.ranges_of_rectangle(rows.clone(), window.clone()))?;
            Some(self.dispatch(rows.clone(), Some(window), arrangement))
        };
        let in_windows = |len: u64| {
            (0..self.columns.max(1))
                .step_by(len as usize)
                .map(|start| dispatch(start..self.columns.min(start + len)))
                .collect()
        };
        let may_shrink = rows.end - rows.start == 1 || self.schedule.variant.kernel.axes.minor > 0;
        let longest = Some(recurrence::window_len(&self.schedule.kernel));
        std::iter::successors(longest, |len| (may_shrink && *len > 1).then_some(len / 2)).find_map(in_windows)
    }

    /// The elements of each column that some rows and columns of a recurrence touch.
    fn ranges_of_rectangle(&self, rows: Range<u64>, columns: Range<u64>) -> Vec<Range<u64>> {
        let (Launch { indices, arguments, lens, .. }, axes) =
            (self.launch, &self.schedule.variant.kernel.axes);
        let minor: u64 =
            axes.extents[axes.major()..axes.parallel].iter().map(|&extent| arguments[extent]).product();
        let ends = [&rows, &columns].map(|range| [range.start, range.end.max(1) - 1]);
        let [first, last] =
            [0, 1].map(|k| (ends[0][k] / minor * self.columns + ends[1][k]) * minor + ends[0][k] % minor);
        let mut ranges = self.inputs_unless_all_bind(|| {
            indices.reach_of(arguments, [[first, last], ends[0], ends[1]], columns.is_empty())
        });
        ranges.extend(
            (ranges.len()..lens.len())
                .map(|column| if self.holds_totals(column) { rows.clone() } else { first..last + 1 }),
        );
        self.within_columns(ranges)
    }

    /// The elements of each input to bind: all of them if everything fits, and otherwise what `reach` finds.
    fn inputs_unless_all_bind(&self, reach: impl FnOnce() -> Vec<Range<u64>>) -> Vec<Range<u64>> {
        let inputs = &self.launch.lens[..self.schedule.kernel.inputs.len()];
        if self.binds_all() { inputs.iter().map(|&len| 0..len).collect() } else { reach() }
    }

    /// Clamps each range to its column. An empty range becomes the first element, which a hoisted load may
    /// read.
    fn within_columns(&self, mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        for (range, &len) in ranges.iter_mut().zip(self.launch.lens) {
            *range = if range.start < range.end.min(len) { range.start..range.end.min(len) } else { 0..1 };
        }
        ranges
    }

    /// The elements of each column that these units touch.
    fn ranges(&self, units: Range<u64>, window: Option<Range<u64>>) -> Vec<Range<u64>> {
        let (schedule, Launch { indices, arguments, lens, .. }) = (self.schedule, self.launch);
        let positions = self.positions(&units);
        let mut ranges = self.inputs_unless_all_bind(|| indices.reach(arguments, positions.clone()));
        if let Some(Scatter::Place { bins, offsets }) = schedule.kernel.scatter {
            ranges[offsets] = units.start * u64::from(bins)..units.end * u64::from(bins);
        }
        // A chained scan goes on from the last state of the dispatch before.
        let totals = units.start.saturating_sub(schedule.kernel.is_chained().into())..units.end;
        let written = |column| if self.holds_totals(column) { totals.clone() } else { positions.clone() };
        ranges.extend(
            (ranges.len()..lens.len()).map(|column| window.clone().unwrap_or_else(|| written(column))),
        );
        self.within_columns(ranges)
    }

    fn dispatch(&self, units: Range<u64>, window: Option<Range<u64>>, arrangement: Arrangement) -> Dispatch {
        let (count, halves) = (units.end - units.start, |word: u64| [word as u32, (word >> 32) as u32]);
        let mut words = [0; DISPATCH_WORDS as usize];
        words[Arg::First as usize..][..2].copy_from_slice(&halves(units.start));
        words[Arg::Count as usize] = count as u32;
        words[Arg::Origin as usize] = self.position(units.start) as u32;
        words[Arg::Shape as usize] = self.lanes.ilog2();
        if let Some(tiles) = &self.schedule.tiles {
            let [height, width] = tiles.cover(&units, self.columns).0;
            let window = tiles.window.as_ref().filter(|_| self.binds_all());
            words[Arg::Shape as usize] = (width << 16 | height) as u32;
            words[Arg::WindowLen as usize] = window.map_or(0, |window| self.launch.lens[window.input] as u32);
        }
        words[Arg::CanaryLen as usize] = canary::LEN;
        let kernel = &self.schedule.kernel;
        let mut of_kernel = self.launch.arguments[..kernel.argument_count].to_vec();
        if let Some(Range { start, end }) = window {
            of_kernel[kernel.argument_count - 2..].copy_from_slice(&[start, end]);
        }
        Dispatch {
            layout: arrangement.layout,
            bindings: arrangement.bindings,
            arguments: of_kernel
                .into_iter()
                .flat_map(halves)
                .chain(words)
                .chain(arrangement.arguments)
                .collect(),
            groups: in_two_dimensions(self.groups(&units) as u32, self.launch.most_groups),
            units: count,
        }
    }
}

/// The extents of a dispatch with at least `groups` workgroups, and at most `most` along each.
pub(super) fn in_two_dimensions(groups: u32, most: u32) -> [u32; 2] {
    let layers = groups.div_ceil(most);
    [groups.div_ceil(layers), layers]
}
