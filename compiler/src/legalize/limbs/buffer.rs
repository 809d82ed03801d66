//! Limbs in private memory, for algorithms that choose among them at run time.

use super::{Limbs, Lowering};
use crate::build::Val;
use crate::ir::{Access, LoopKind, Memory, Type};

/// How many bits each step of a loop over limbs handles. Long steps hide the cost of the loop, and take fewer
/// iterations, of which a software GPU driver allows only a limited number.
const BLOCK_BITS: u32 = 256;

/// An array of limbs.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    access: Access,
    limb: Type,
    len: usize,
}

impl<'b> Lowering<'b> {
    /// The number of limbs in one step of a loop.
    pub(super) fn block_len(&self) -> usize {
        (BLOCK_BITS / self.limb.bits()) as usize
    }

    /// An index or a count of limbs.
    pub(super) fn index(&self, k: usize) -> Val<'b> {
        self.b.bits(Type::U32, k as u64)
    }

    /// Room for `len` limbs that starts with `contents`. It lasts until the same is asked for again.
    pub(super) fn buffer(&self, purpose: &'static str, len: usize, contents: &[Val<'b>]) -> Buffer {
        let reserve = || self.b.scratch(Memory::Private, self.limb, len as u32);
        let access = *self.buffers.borrow_mut().entry((purpose, len)).or_insert_with(reserve);
        let buffer = Buffer { access, limb: self.limb, len };
        buffer.store(self.index(0), contents);
        buffer
    }

    /// Applies `step` to a state for each index below `count`, in order.
    pub(super) fn times(
        &self,
        count: Val<'b>,
        init: &[Val<'b>],
        step: impl FnOnce(Val<'b>, &[Val<'b>]) -> Limbs<'b>,
    ) -> Limbs<'b> {
        self.b.count(LoopKind::Bounded, self.index(0)..count, init, step)
    }
}

impl Buffer {
    /// `count` limbs from `start` on.
    pub(super) fn load<'b>(self, start: Val<'b>, count: usize) -> Limbs<'b> {
        let start = self.clamp(start, count);
        (0..count).map(|k| start.builder.load(self.shifted(k), self.limb, start)).collect()
    }

    /// Writes `limbs` from `start` on.
    pub(super) fn store<'b>(self, start: Val<'b>, limbs: &[Val<'b>]) {
        let start = self.clamp(start, limbs.len());
        for (k, &limb) in limbs.iter().enumerate() {
            start.builder.store(self.shifted(k), start, limb);
        }
    }

    /// Keeps in range even a lane that has left the branch or the loop, whose index means nothing.
    fn clamp(self, start: Val<'_>, count: usize) -> Val<'_> {
        start.min((self.len - count) as u32)
    }

    fn shifted(self, limbs: usize) -> Access {
        Access { offset: limbs as u16 * self.access.stride, ..self.access }
    }
}
