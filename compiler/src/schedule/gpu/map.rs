//! The shader of a kernel that folds nothing.
//!
//! A workgroup takes a tile of consecutive elements. Neighbouring invocations take neighbouring
//! runs of it. A run fills a word of every output, so stores need no atomics, and where it can it
//! fills 16 bytes of the widest column.

use super::per_word;
use super::runs::in_run;
use super::shader::{Arg, Shader, bit_field};
use crate::build::Val;
use crate::kernel::Kernel;

pub(super) fn build(shader: Shader) {
    let (b, tiling) = (shader.b, &shader.schedule.tiling);
    let tile_start = shader.group_id() * tiling.tile();
    let map = Map { shader, start: tile_start + shader.local_id() * tiling.run };
    if tiling.is_unrolled {
        let is_full = (tile_start + tiling.tile()).le(shader.arg(Arg::Count));
        b.branch(is_full, || map.unrolled(), || map.rolled());
    } else {
        map.rolled();
    }
}

struct Map<'b> {
    shader: Shader<'b>,
    /// The offset in the dispatch of the invocation's first element.
    start: Val<'b>,
}

impl<'b> Map<'b> {
    /// Computes every element before it stores any, so that all the loads are in flight together.
    fn unrolled(&self) -> Vec<Val<'b>> {
        let steps = || (0..self.len()).map(|step| self.start.like(step));
        let elements: Vec<_> = steps().map(|step| self.element(step)).collect();
        let mut words = self.no_words();
        for (step, values) in steps().zip(elements) {
            words = self.store(step, &values, &words);
        }
        Vec::new()
    }

    /// A loop with one copy of the element, which stops at the end of the dispatch.
    fn rolled(&self) -> Vec<Val<'b>> {
        let (b, zero) = (self.shader.b, self.start.like(0));
        let exists = |step: Val<'b>| step.lt(self.len()) & self.offset(step).lt(self.shader.arg(Arg::Count));
        if self.len() == 1 {
            b.when(exists(zero), || _ = self.store(zero, &self.element(zero), &self.no_words()));
        } else {
            let advance = |state: &[Val<'b>]| {
                let words = self.store(state[0], &self.element(state[0]), &state[1..]);
                [vec![state[0] + 1], words].concat()
            };
            b.repeat(&[vec![zero], self.no_words()].concat(), |state| exists(state[0]), advance);
        }
        Vec::new()
    }

    /// The number of the invocation's elements.
    fn len(&self) -> u32 {
        self.shader.schedule.tiling.run * self.shader.schedule.tiling.repeats
    }

    fn offset(&self, step: Val<'b>) -> Val<'b> {
        let tiling = &self.shader.schedule.tiling;
        let (repeat, within) = (step >> tiling.run.ilog2(), step & (tiling.run - 1));
        self.start + (repeat * (tiling.workgroup_size * tiling.run) + within)
    }

    fn position(&self, step: Val<'b>) -> Val<'b> {
        self.index(step, 1)
    }

    /// The position divided by `count`, which divides the run. A dispatch starts on a run.
    fn index(&self, step: Val<'b>, count: u32) -> Val<'b> {
        let (run, shift) = (self.shader.schedule.tiling.run, count.ilog2());
        let start = self.shader.first() + self.shader.index(self.offset(step & -i64::from(run)));
        in_run(start >> shift, run / count, (step & (run - 1)) >> shift)
    }

    fn element(&self, step: Val<'b>) -> Vec<Val<'b>> {
        let (position, columns) = (self.position(step), self.shader.extent(Kernel::COLUMNS));
        let row = position / columns;
        self.shader.observe(&self.shader.element(position, row, position - row * columns), self.offset(step))
    }

    fn no_words(&self) -> Vec<Val<'b>> {
        vec![self.start.like(0); self.shader.schedule.kernel.stored]
    }

    /// Stores one element. `words` are, for each output, its word so far; they are given back updated.
    fn store(&self, step: Val<'b>, values: &[Val<'b>], words: &[Val<'b>]) -> Vec<Val<'b>> {
        let position = self.position(step);
        let store = |(output, (&value, &word)): (usize, (&Val<'b>, &Val<'b>))| {
            let (count, bits) = (per_word(value.ty()), 8 * value.ty().bytes());
            if count == 1 || self.shader.schedule.tiling.run == 1 {
                self.shader.store(output, position, value);
                return word;
            }
            let place = step & (count - 1);
            let field = bit_field(value) << (place * bits);
            let word = place.equals(0).select(field, word | field);
            // A loop may end within a word, so it stores after every element.
            if place.constant().is_none_or(|place| place + 1 == count.into()) {
                self.shader.store(output, self.index(step, count), word);
            }
            word
        };
        values.iter().zip(words).enumerate().map(store).collect()
    }
}
