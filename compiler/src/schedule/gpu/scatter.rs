//! The shader of a kernel that [scatters](crate::kernel::Scatter).
//!
//! A workgroup takes one block, in *rounds* of an element for each invocation. A dispatch touches
//! only a window of the outputs, so those may have more pieces than can be bound.
//!
//! This module walks the block. `histogram` and `place` say what becomes of its elements.

use super::runs::in_run;
use super::shader::{Arg, Shader};
use super::subgroups::Subgroups;
use super::tiling::{Tiling, fitting_len, floor_power};
use super::{histogram, place};
use crate::build::Val;
use crate::ir::Type;
use crate::kernel::{Kernel, Scatter, Size};
use crate::target::Gpu;

/// The number of blocks that keeps a large GPU evenly busy.
const BLOCKS: u64 = 1024;

/// How many times longer than the usual length a block may grow. A software driver cuts long loops short.
const MOST_GROWTH: u64 = 64;

/// The length of a block whose bins are in a workgroup's memory. Clearing and emptying those costs
/// as much as many elements, so there are no more blocks than keep a large GPU evenly busy.
pub fn scatter_len(kernel: &Kernel, len: u64, least: u64, gpu: &Gpu) -> u64 {
    let most = if kernel.has_loop() { least } else { fitting_len(kernel, gpu).min(MOST_GROWTH * least) };
    floor_power(len / BLOCKS).min(most).max(least)
}

pub(super) fn build(shader: Shader, scatter: Scatter) {
    let block = Block::new(shader);
    match scatter {
        Scatter::Private => histogram::in_copies(&block),
        Scatter::Atomic { gathers } => histogram::atomically(&block, gathers),
        Scatter::Store => block.each_element(|element| block.store(shader.index(element[0]), &element[1..])),
        Scatter::Place { bins, offsets } => place::build(&block, bins, offsets as u32),
    }
}

/// An invocation's view of its workgroup's block.
pub(super) struct Block<'b> {
    pub shader: Shader<'b>,
    pub kernel: &'b Kernel,
    pub subgroups: Subgroups<'b>,
    pub id: Val<'b>,
    /// The number of invocations.
    pub width: Val<'b>,
    pub exists: Val<'b>,
    pub unit: Val<'b>,
    first: Val<'b>,
    /// A `u32`, which is 0 if there is no block.
    pub len: Val<'b>,
}

impl<'b> Block<'b> {
    fn new(shader: Shader<'b>) -> Self {
        let kernel = &shader.schedule.kernel;
        let places = matches!(kernel.scatter, Some(Scatter::Place { .. }));
        let subgroups = Subgroups::new(shader, places || kernel.atomics().is_some());
        let (id, width) = (subgroups.id, subgroups.id.like(shader.schedule.workgroup_size()));
        let (exists, unit) =
            (shader.group_id().lt(shader.arg(Arg::Count)), shader.first() + shader.index(shader.group_id()));
        let block_len = shader.extent(Size::BlockLen.of(kernel));
        let first = unit * block_len;
        let len = exists.select((shader.extent(Kernel::COLUMNS) - first).min(block_len).cast(Type::U32), 0);
        Self { shader, kernel, subgroups, id, width, exists, unit, first, len }
    }

    pub fn size(&self, size: Size) -> Val<'b> {
        self.shader.extent(size.of(self.kernel))
    }

    /// Calls `effects` with every `stride`-th number from `start` up to `end`.
    pub fn every(&self, start: Val<'b>, stride: Val<'b>, end: Val<'b>, effects: impl FnOnce(Val<'b>)) {
        self.shader.b.repeat(
            &[start],
            |k| k[0].lt(end),
            |k| {
                effects(k[0]);
                vec![k[0] + stride]
            },
        );
    }

    pub fn observe(&self, values: &[Val<'b>], offset: Val<'b>) -> Vec<Val<'b>> {
        self.shader.observe(values, self.first.cast(Type::U32) + offset - self.shader.arg(Arg::Origin))
    }

    /// The key of an element, and its values.
    pub fn element(&self, offset: Val<'b>) -> Vec<Val<'b>> {
        self.element_at(offset, self.first + self.shader.index(offset))
    }

    fn element_at(&self, offset: Val<'b>, position: Val<'b>) -> Vec<Val<'b>> {
        self.observe(&self.shader.element(position, position.like(0), position), offset)
    }

    /// Shares the block's elements among the invocations, and calls `effects` with each.
    fn each_element(&self, effects: impl Fn(&[Val<'b>])) {
        let done = self.each_step(|_, elements| elements.iter().for_each(|element| effects(element)));
        self.each_element_from(done, effects);
    }

    /// The unrolled loop, which runs while every invocation gets a full step. Calls `step` with the offset of
    /// each step and its elements, and gives the number of elements that it has covered.
    pub fn each_step(&self, step: impl FnOnce(Val<'b>, &[Vec<Val<'b>>])) -> Val<'b> {
        let Tiling { run, repeats, workgroup_size, is_unrolled, .. } = self.shader.schedule.tiling;
        let (len, zero) = (workgroup_size * run * repeats, self.len.like(0));
        if !is_unrolled {
            return zero;
        }
        let done = (self.first & (run - 1)).equals(0).select(self.len & -i64::from(len), 0);
        self.every(self.id * run, self.id.like(len), done, |offset| {
            let element = |k: u32| {
                let (start, within) =
                    (self.offset_in_step(offset, offset.like(k / run * run)), offset.like(k % run));
                self.element_at(start + within, in_run(self.first + self.shader.index(start), run, within))
            };
            step(offset, &Vec::from_iter((0..run * repeats).map(element)));
        });
        done
    }

    /// The loop that takes the elements from `start` on, one at a time.
    pub fn each_element_from(&self, start: Val<'b>, effects: impl Fn(&[Val<'b>])) {
        self.every(start + self.id, self.width, self.len, |offset| effects(&self.element(offset)));
    }

    /// The offset of element `k` of the step that starts at `offset`.
    pub fn offset_in_step(&self, offset: Val<'b>, k: Val<'b>) -> Val<'b> {
        let Tiling { run, workgroup_size, .. } = self.shader.schedule.tiling;
        offset + k / run * (workgroup_size * run) + k % run
    }

    pub fn if_in_window(&self, cell: Val<'b>, effects: impl FnOnce()) {
        self.shader
            .b
            .when(cell.ge(self.size(Size::WindowStart)) & cell.lt(self.size(Size::WindowEnd)), effects);
    }

    pub fn store(&self, cell: Val<'b>, values: &[Val<'b>]) {
        self.if_in_window(cell, || {
            values.iter().enumerate().for_each(|(k, &value)| self.shader.store(k, cell, value))
        });
    }
}
