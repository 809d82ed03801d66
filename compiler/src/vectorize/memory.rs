//! Builds the loads and stores of vector code.
//!
//! None touches memory outside the span of its lanes, so no array needs padding. The exception is that an
//! inactive lane of a gather may load element 0, which even an empty input has.

use rustc_hash::FxHashMap;

use super::access::{Group, Network, Pattern};
use super::shape::Shape;
use super::shuffle::{chunk_lanes, join, riffle, select_lanes, split, unzip, zip};
use super::widen::{Widener, part};
use crate::build::Val;
use crate::ir::{Access, Block, CHUNK_BYTES, LINE_BYTES, Memory, Op, Stmt, Type, Value};
use crate::target::Isa;

/// How far ahead memory is asked for, at least.
const AHEAD_BYTES: u16 = 2048;
/// The most accesses of a masked step with which that pays.
const MOST_PREFETCHED: usize = 4;

/// The fields of each group that has been loaded, by its first member.
pub type Fields<'b> = FxHashMap<Value, Vec<Val<'b>>>;

impl Group {
    /// Whether vectors of so many lanes can sort out its fields.
    pub fn suits(&self, lanes: u8) -> bool {
        self.network != Network::Transpose || u32::from(lanes) >= self.width
    }
}

/// Memory seen as an array of scalars, from the first field of a group's first lane on.
#[derive(Clone, Copy)]
struct Span<'b> {
    access: Access,
    ty: Type,
    first: Val<'b>,
}

impl<'b> Widener<'_, 'b, '_> {
    /// The lanes of a load.
    pub fn load(&mut self, access: Access, load: Value) -> Val<'b> {
        let inst = &self.rewriter.func[load];
        let (ty, first, lanes) = (inst.ty, self.rewriter.val(inst.args[0]), self.lanes);
        match self.shapes.pattern(load) {
            Pattern::Consecutive => self.load_run(Span { access, ty, first }, self.present_lanes(), 1)[0],
            Pattern::Field(group, field) if group.suits(lanes) => {
                let key = group.members[0].0;
                if !self.fields.contains_key(&key) {
                    self.prefetch_group(group, self.span(load, field));
                    let fields = self.load_group(group, self.span(load, field));
                    self.fields.insert(key, fields);
                }
                self.fields[&key][field as usize]
            }
            _ => {
                let mut index = self.index(load);
                // The index of an inactive lane may be out of bounds. Under divergent control flow it loads
                // element 0, which is always allowed. A lane past the end of the loop repeats the first
                // lane's load.
                if let Some(running) = self.running.filter(|_| self.is_divergent) {
                    index = running.select(index, 0);
                } else if let Some(present) = self.present {
                    index = self.first_lanes(present, index.ty()).select(index, part(index, 0, 1));
                }
                self.b.load_in_place(access, ty, lanes, index)
            }
        }
    }

    /// Copies a store, or puts it off until the other fields of its group are stored too.
    pub fn store(&mut self, access: Access, store: Value) {
        let func = self.rewriter.func;
        let (ty, [index, value]) = (func.ty(store), [0, 1].map(|k| func[store].args[k]));
        let first = self.rewriter.val(index);
        match (self.shapes.pattern(store), self.running) {
            (Pattern::Consecutive, None) => self.b.store(access, first, self.vector(value)),
            (Pattern::Consecutive, Some(running)) if self.shapes.context.isa.can_mask(ty) => {
                self.b.op(Op::Store(access), ty, &[first, self.vector(value), running]);
            }
            (Pattern::Field(group, field), _) if group.suits(self.lanes) => {
                if field + 1 == group.width {
                    self.prefetch_group(group, self.span(store, field));
                    self.store_group(group, self.span(store, field));
                }
            }
            (_, None) if [index, value].iter().all(|&x| self.shapes.shape(x) == Shape::UNIFORM) => {
                self.b.store(access, first, self.rewriter.val(value))
            }
            _ => self.scatter(store),
        }
    }

    /// Prefetches each cache line from the first lane to the last. The lanes must be evenly spaced and near
    /// each other.
    pub fn prefetch(&self, access: Access, prefetch: Value) {
        let inst = &self.rewriter.func[prefetch];
        let step = match self.shapes.shape(inst.args[0]) {
            Shape::Step(step @ 1..=16) => step as u16,
            _ => 1,
        };
        for offset in (0..u16::from(self.lanes) * access.stride * step).step_by(LINE_BYTES) {
            self.b.op(Op::Prefetch(Access { offset, ..access }), inst.ty, &[self.rewriter.val(inst.args[0])]);
        }
    }

    /// Transposed groups jump about in memory, which the hardware prefetcher cannot follow. So each group
    /// prefetches, in order, its share of the memory of a later step.
    fn prefetch_group(&self, group: &Group, Span { access, ty, first }: Span<'b>) {
        let Some(place) = group.place.filter(|_| group.step > 0 && self.can_prefetch(access)) else { return };
        let (lanes, bytes) = (i64::from(self.lanes), i64::from(ty.bytes()));
        let ahead = (lanes * group.step).max(i64::from(AHEAD_BYTES) / bytes) + place * (lanes - 1);
        for at in (0..lanes * i64::from(group.width)).step_by(LINE_BYTES / bytes as usize) {
            self.b.prefetch(access, first + (ahead + at));
        }
    }

    /// Masked accesses do not train the hardware prefetcher, and short rows have no other accesses. So a body
    /// that does little but move data prefetches for itself.
    pub fn prefetch_runs(&self, body: &Block) {
        let func = self.rewriter.func;
        let values = body.stmts.iter().flat_map(Stmt::outputs);
        let accesses =
            Vec::from_iter(values.filter(|&&value| matches!(func[value].op, Op::Load(_) | Op::Store(_))));
        for &&value in accesses.iter().filter(|_| accesses.len() <= MOST_PREFETCHED) {
            let access = func[value].op.access().expect("it touches memory");
            if self.can_prefetch(access) && matches!(self.shapes.pattern(value), Pattern::Consecutive) {
                let ahead = Access { offset: AHEAD_BYTES, ..access };
                self.b.prefetch(ahead, self.rewriter.val(func[value].args[0]));
            }
        }
    }

    fn can_prefetch(&self, access: Access) -> bool {
        self.shapes.context.isa >= Isa::Avx2 && matches!(access.memory, Memory::Input(_) | Memory::Output(_))
    }

    fn present_lanes(&self) -> Val<'b> {
        self.present.unwrap_or(self.b.int(Type::U64, self.lanes.into()))
    }

    /// The span of the group in which an access is this field.
    fn span(&self, member: Value, field: u32) -> Span<'b> {
        let inst = &self.rewriter.func[member];
        let (access, size) = (inst.op.access().expect("it touches memory"), inst.ty.bytes() as u16);
        let (element, count) =
            (self.rewriter.val(inst.args[0]).cast(Type::U64), u32::from(access.stride / size));
        let scalar = if count.is_power_of_two() { element << count.ilog2() } else { element * count };
        let first = scalar + (i64::from(access.offset / size) - i64::from(field));
        Span { access: Access { stride: size, offset: 0, ..access }, ty: inst.ty, first }
    }

    fn load_group(
        &self,
        &Group { network, step, width, ref members, .. }: &Group,
        span: Span<'b>,
    ) -> Vec<Val<'b>> {
        let (len, distance) = (i64::from(chunk_lanes(span.ty, self.lanes)), step.abs());
        // Loads a chunk at this offset for each chunk of lanes, and joins those into one vector.
        let pieces = |offset: i64| {
            let piece = |lane: i64| {
                self.b.load_in_place(span.access, span.ty, len as u8, span.first + (lane * step + offset))
            };
            join(&Vec::from_iter((0..self.lanes.into()).step_by(len as usize).map(piece)))
        };
        match network {
            Network::Unzip => {
                unzip(self.load_run(span, (self.present_lanes() - 1) * step + width, step as u32))
            }
            Network::Transpose => riffle((0..len).map(|lane| pieces(lane * step)).collect(), len.ilog2()),
            Network::Interleave => {
                let (lowest, size) = (step.min(0) * (len - 1), distance * (len - 1) + i64::from(width));
                // The last piece goes back, so as to end with the last field.
                let starts = Vec::from_iter((0..size).step_by(len as usize).map(|at| at.min(size - len)));
                let run = Vec::from_iter(starts.iter().map(|start| pieces(lowest + start)));
                let is_regular =
                    step == width.into() && step % 2 == 0 && len as u32 * span.ty.bytes() == CHUNK_BYTES;
                if is_regular && (len.ilog2() as usize) < 2 * members.len() {
                    return riffle(run, len.ilog2());
                }
                let field = |field: u32| {
                    select_lanes(&run, |lane| {
                        let at = i64::from(lane) * step + i64::from(field) - lowest;
                        ((at / len) as usize, (at - starts[(at / len) as usize]) as u32)
                    })
                };
                (0..width).map(field).collect()
            }
        }
    }

    fn store_group(&self, &Group { network, step, width, ref members, .. }: &Group, span: Span<'b>) {
        let fields =
            Vec::from_iter(members.iter().map(|member| self.vector(self.rewriter.func[member.0].args[1])));
        let len = u32::from(chunk_lanes(span.ty, self.lanes));
        if network == Network::Unzip {
            for (k, vector) in (0..).zip(zip(fields)) {
                let mask = self.run_mask(self.present_lanes() * width, k, span.ty);
                let operands = Vec::from_iter([span.first, vector].into_iter().chain(mask));
                self.b.op(Op::Store(self.nth_vector(span.access, k)), span.ty, &operands);
            }
            return;
        }
        let run = if width.is_power_of_two() && len * span.ty.bytes() == CHUNK_BYTES {
            riffle(fields, width.ilog2())
        } else {
            let source = |at: u32| ((at % width) as usize, at / width);
            (0..width).map(|piece| select_lanes(&fields, |lane| source(piece * len + lane))).collect()
        };
        let pitch = if network == Network::Transpose { step } else { len.into() };
        let run = Vec::from_iter(run.into_iter().map(split));
        for (chunk, lane) in (0..i64::from(self.lanes)).step_by(len as usize).enumerate() {
            for (piece, chunks) in (0..).zip(&run) {
                self.b.store(span.access, span.first + (lane * step + piece * pitch), chunks[chunk]);
            }
        }
    }

    /// Loads consecutive vectors, masked so that only the first `len` elements are touched.
    fn load_run(&self, Span { access, ty, first }: Span<'b>, len: Val<'b>, vectors: u32) -> Vec<Val<'b>> {
        let load = |k: u32| match self.run_mask(len, k, ty) {
            Some(mask) => self.b.load_masked(self.nth_vector(access, k), ty, first, mask),
            None => self.b.load_in_place(self.nth_vector(access, k), ty, self.lanes, first),
        };
        (0..vectors).map(load).collect()
    }

    fn nth_vector(&self, access: Access, k: u32) -> Access {
        Access { offset: access.offset + k as u16 * u16::from(self.lanes) * access.stride, ..access }
    }

    /// The mask for vector `k` of a run of `len` elements, or `None` if all its lanes are in the run.
    fn run_mask(&self, len: Val<'b>, k: u32, ty: Type) -> Option<Val<'b>> {
        let lanes = u32::from(self.lanes);
        let count = (len.max(len.like(k * lanes)) - k * lanes).min(lanes);
        (count.constant() != Some(lanes.into())).then(|| self.first_lanes(count, ty))
    }

    /// The index of a gather or a scatter, as a vector. It has 32-bit lanes only if it fits an `i32`, since
    /// the instruction extends the sign.
    fn index(&self, access: Value) -> Val<'b> {
        let index = self.rewriter.func[access].args[0];
        let is_narrow = self.shapes.is_varying(index) && self.shapes.bound(index) <= i32::MAX as u64;
        let own = self.shapes.types.operand_type(self.shapes, access, 0);
        let lanes = if self.shapes.is_varying(index) { self.operand(index, own) } else { self.vector(index) };
        lanes.cast(if is_narrow { Type::U32 } else { Type::U64 }).splat(self.lanes)
    }

    fn scatter(&self, store: Value) {
        let inst = &self.rewriter.func[store];
        let (index, value) = (self.index(store), self.vector(inst.args[1]));
        let Some(running) = self.running else {
            self.b.op(inst.op, inst.ty, &[index, value]);
            return;
        };
        for k in 0..self.lanes {
            self.b.when(part(running, k, 1), || {
                _ = self.b.op(inst.op, inst.ty, &[part(index, k, 1), part(value, k, 1)])
            });
        }
    }
}
