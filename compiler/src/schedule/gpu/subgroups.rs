//! Passes values between invocations: in registers within a subgroup, else through shared memory.
//!
//! wgpu promises neither the size of a subgroup, nor that it is full, nor which local ids it holds.
//! So the shader itself checks that its subgroups add up to the workgroup, and then numbers the
//! invocations by subgroup and lane. If they do not, each invocation counts as a subgroup of one.
//! Who is combined with whom follows from the numbers alone, so no result depends on subgroups.
//!
//! One thing is assumed that Vulkan's core does not promise: lanes that part at a branch run together again after
//! it, and their atomics on a workgroup's memory take effect in the order of the shuffles between them. Sorts and
//! histograms rest on that, as the vendors' own do.

use super::shader::Shader;
use super::tiling::WARP;
use crate::build::Val;
use crate::ir::{Access, LoopKind, Memory, Op, Subgroup, Type};

/// A *warp* is this many consecutive invocations: those that one word of a ballot stands for.
pub(super) const WARP_SIZE: u32 = WARP as u32;

/// An invocation's place among the subgroups of its workgroup.
#[derive(Clone, Copy)]
pub(super) struct Subgroups<'b> {
    shader: Shader<'b>,
    /// Its number in the workgroup.
    pub id: Val<'b>,
    /// If subgroups are used, how many consecutive numbers are in each: a power of two.
    width: Option<Val<'b>>,
}

/// One step in which some invocations take values from others. The whole workgroup must run it.
pub(super) struct Handover<'b> {
    /// Values stay within aligned groups of this many invocations, a power of two.
    pub span: Val<'b>,
    /// Whether any invocation may take from this one.
    pub gives: Val<'b>,
    /// Whether this one takes. If not, what it gets means nothing.
    pub takes: Val<'b>,
    /// From whom.
    pub source: Val<'b>,
}

impl<'b> Subgroups<'b> {
    /// Uses subgroups if they are wanted and the device has them.
    pub fn new(shader: Shader<'b>, are_wanted: bool) -> Self {
        if !(are_wanted && shader.schedule.gpu().has_subgroups) {
            return Self { shader, id: shader.local_id(), width: None };
        }
        let invocations = shader.schedule.workgroup_size();
        let [size, count, subgroup, lane] = [Subgroup::Size, Subgroup::Count, Subgroup::Id, Subgroup::Lane]
            .map(|what| shader.b.op(Op::Subgroup(what), Type::U32, &[]));
        let are_full = (size * count).equals(invocations);
        let id = are_full.select(subgroup * size + lane, shader.local_id());
        Self {
            shader,
            id: id.assume_at_most((invocations - 1).into()),
            width: Some(are_full.select(size, 1)),
        }
    }

    /// Shared memory in which each invocation has a place for values of these types.
    pub fn places(self, types: impl Iterator<Item = Type>) -> Vec<Access> {
        let size = self.shader.schedule.workgroup_size();
        types.map(|ty| self.shader.b.scratch(Memory::Shared, ty, size)).collect()
    }

    /// Gives the `values` of the invocation `step.source`. The place of each one that gives must be free:
    /// never used, or [freed](Self::free).
    pub fn hand_over(self, places: &[Access], values: &[Val<'b>], step: Handover<'b>) -> Vec<Val<'b>> {
        let (b, columns) = (self.shader.b, || places.iter().zip(values));
        let in_memory = || {
            b.when(step.gives, || columns().for_each(|(&place, &value)| b.store(place, self.id, value)));
            b.barrier();
            let load = || columns().map(|(&place, value)| b.load(place, value.ty(), step.source)).collect();
            b.branch(step.takes, load, || values.to_vec())
        };
        let Some(width) = self.width else { return in_memory() };
        b.branch(step.span.le(width), || self.shuffled(width, values, step.source), in_memory)
    }

    fn shuffled(self, width: Val<'b>, values: &[Val<'b>], source: Val<'b>) -> Vec<Val<'b>> {
        let read =
            |word| self.shader.b.op(Op::Subgroup(Subgroup::Read), Type::U32, &[word, source & (width - 1)]);
        values
            .iter()
            .map(|&value| from_words(value.ty(), &mut to_words(value).into_iter().map(read)))
            .collect()
    }

    /// The total of the invocations up to this one, in aligned groups of `2^levels`, by Sklansky's scan. At
    /// each level the last invocation of a left half hands its total to all of the right half, so none gives
    /// twice. Invocations without a share must come last in their group. `join` gets the level, the total
    /// from the left, and the invocation's own.
    pub fn scan(
        self,
        places: &[Access],
        (total, has_share): (&[Val<'b>], Val<'b>),
        levels: Val<'b>,
        join: impl FnOnce(Val<'b>, &[Val<'b>], &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let (b, id) = (self.shader.b, self.id);
        b.count(LoopKind::Bounded, levels.like(0)..levels, total, |level, total| {
            let half = level.like(1) << (level & 31);
            let [gives, takes] =
                [(id & (half * 2 - 1)).equals(half - 1), (id & half).differs(0)].map(|role| role & has_share);
            let step = Handover { span: half * 2, gives, takes, source: (id & -half) - 1 };
            let left = self.hand_over(places, total, step);
            b.branch(takes, || join(level, &left, total), || total.to_vec())
        })
    }

    /// Waits until the places have been read, if a handover of this span needs them.
    pub fn free(self, span: Val<'b>) {
        let b = self.shader.b;
        let needs_places = self.width.map_or(b.bool(true), |width| span.gt(width));
        b.when(needs_places, || b.barrier());
    }

    /// How many consecutive invocations are in one subgroup and in one warp: a *subwarp*.
    pub fn subwarp_size(self) -> Val<'b> {
        self.width.map_or(self.id.like(1), |width| width.min(WARP_SIZE))
    }

    /// The `values` of another of its subwarp. The whole subwarp must ask together.
    pub fn read(self, values: &[Val<'b>], source: Val<'b>) -> Vec<Val<'b>> {
        let Some(width) = self.width else { return values.to_vec() };
        self.shader.b.branch(width.gt(1), || self.shuffled(width, values, source), || values.to_vec())
    }

    /// The mask of the invocations in its subwarp that take part and have the same `key` of so many bits.
    /// Each has the bit `id % 32`. One that is alone in its subwarp always gets its own bit. The whole
    /// subwarp must ask together.
    pub fn peers(self, takes_part: Val<'b>, key: Val<'b>, bits: u32) -> Val<'b> {
        let (b, own) = (self.shader.b, self.id.like(1) << (self.id & 31));
        let Some(width) = self.width else { return own };
        let ballot = |test| b.op(Op::Subgroup(Subgroup::Ballot), Type::U32, &[test]);
        let matching = || {
            let lanes = (0..bits).fold(ballot(takes_part), |lanes, bit| {
                let is_set = (key & (1u32 << bit)).differs(0);
                lanes & (ballot(is_set) ^ is_set.select(key.like(0), u32::MAX))
            });
            vec![lanes << (self.id & -width & 31)]
        };
        b.branch(width.gt(1), matching, || vec![own])[0]
    }
}

/// The 32-bit words of a value.
pub(super) fn to_words(x: Val) -> Vec<Val> {
    match x.ty() {
        Type::Record { count, .. } => (0..count).flat_map(|k| to_words(x.part(k))).collect(),
        Type::Bool => vec![x.cast(Type::U32)],
        Type::F32 => vec![x.to_bits()],
        Type::F64 => [0, 1].map(|k| x.builder.op(Op::FloatWord(k), Type::U32, &[x])).into(),
        ty => (0..ty.bits()).step_by(32).map(|bit| (x.cast(ty.unsigned()) >> bit).cast(Type::U32)).collect(),
    }
}

/// The value that the next of these words make up.
pub(super) fn from_words<'b>(ty: Type, words: &mut dyn Iterator<Item = Val<'b>>) -> Val<'b> {
    if let Type::Record { count, .. } = ty {
        let parts = Vec::from_iter((0..count).map(|_| from_words(ty.part(), words)));
        return parts[0].builder.compose(&parts);
    }
    let words = Vec::from_iter(words.take(ty.bytes().div_ceil(4) as usize));
    let shifted = (0u32..).step_by(32).zip(&words).map(|(bit, word)| word.cast(ty.unsigned()) << bit);
    match ty {
        Type::Bool => words[0].differs(0),
        Type::F32 => words[0].bitcast(ty),
        Type::F64 => words[0].builder.op(Op::FloatFromWords, ty, &words),
        _ => shifted.reduce(|low, high| low | high).expect("there is a word").cast(ty),
    }
}
