//! Builds the loads and stores of vector code.
//!
//! The limbs of wide elements lie side by side, but each is wanted in a vector of its own. Whole
//! elements are moved by plain loads and stores, and sorted into fields by zipping and unzipping.

use rustc_hash::FxHashMap;

use super::shape::{Shape, Shapes};
use super::widen::{Widener, part};
use crate::build::Val;
use crate::ir::{Access, Inst, Memory, Op, Shuffle, Type, Value};

/// The most fields or steps that are worth sorting out of whole vectors.
const MOST_INTERLEAVED: u32 = 16;

/// Where the lanes of an access are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    /// Side by side.
    Consecutive,
    /// In one of the equal fields of consecutive elements, of which there are a power of two.
    Field { field: u32, count: u32 },
    /// In an input, this many elements apart: a power of two.
    Spaced(u32),
    /// Anywhere.
    Scattered,
}

impl Pattern {
    /// The pattern of a load or a store.
    pub fn of(shapes: &Shapes, inst: &Inst) -> Self {
        let Access { memory, stride, offset } = inst.op.access().expect("it touches memory");
        let (stride, offset, size) = (u32::from(stride), u32::from(offset), inst.ty.bytes());
        let is_sorted =
            |count: u32| count.is_power_of_two() && count <= MOST_INTERLEAVED && inst.ty != Type::Bool;
        let is_input = matches!(memory, Memory::Input(_));
        // Another thread may be writing the other fields of an output.
        let is_whole = !matches!((inst.op, memory), (Op::Load(_), Memory::Output(_)));
        match shapes.shape(inst.args[0]) {
            Shape::Step(1) if stride == size => Pattern::Consecutive,
            Shape::Step(1) if is_whole && stride % size == 0 && offset % size == 0 && offset < stride => {
                let (field, count) = (offset / size, stride / size);
                if is_sorted(count) { Pattern::Field { field, count } } else { Pattern::Scattered }
            }
            Shape::Step(step @ (2 | 4)) if is_input && stride == size && is_sorted(step as u32) => {
                let can_stop_short = shapes.context.isa.can_mask(inst.ty);
                if can_stop_short { Pattern::Spaced(step as u32) } else { Pattern::Scattered }
            }
            _ => Pattern::Scattered,
        }
    }
}

/// The fields of whole elements, on their way in and out.
#[derive(Default)]
pub struct Fields<'b> {
    loaded: FxHashMap<(Memory, Value, Type), Vec<Val<'b>>>,
    /// Stores to the first fields of the same elements, which wait for the rest.
    stores: Vec<Value>,
}

impl<'b> Widener<'_, 'b, '_> {
    /// The lanes of a load.
    pub fn load(&mut self, access: Access, load: Value) -> Val<'b> {
        let inst = &self.rewriter.func[load];
        let (ty, first, lanes) = (inst.ty, self.rewriter.val(inst.args[0]), self.lanes);
        if !matches!(access.memory, Memory::Input(_)) {
            self.finish_stores();
        }
        let present = self.present.unwrap_or(self.b.int(Type::U64, lanes.into()));
        match Pattern::of(self.shapes, inst) {
            Pattern::Consecutive => self.load_run(access, ty, first, present, 1)[0],
            Pattern::Spaced(step) => {
                unzip(self.load_run(access, ty, first, (present - 1) * step + 1, step))[0]
            }
            Pattern::Field { field, count } => {
                let key = (access.memory, first.value, ty);
                if !self.fields.loaded.get(&key).is_some_and(|fields| fields[0].is_visible()) {
                    let (access, first) = as_scalars(access, ty, first);
                    let fields = unzip(self.load_run(access, ty, first, present * count, count));
                    self.fields.loaded.insert(key, fields);
                }
                self.fields.loaded[&key][field as usize]
            }
            Pattern::Scattered => {
                let mut index = self.index(load);
                // The first element can always be loaded. A lane whose loop has ended counts on past its limit.
                if let Some(running) = self.running.filter(|_| self.is_divergent) {
                    index = running.select(index, 0);
                } else if let Some(present) = self.present {
                    index = self.first_lanes(present, index.ty()).select(index, 0);
                }
                self.b.load_in_place(access, ty, lanes, index)
            }
        }
    }

    /// `vectors` vectors from `first` on, of which only `len` elements may be touched.
    fn load_run(&self, access: Access, ty: Type, first: Val<'b>, len: Val<'b>, vectors: u32) -> Vec<Val<'b>> {
        let load = |k: u32| match self.run_mask(len, k, ty) {
            Some(mask) => self.b.load_masked(self.nth_vector(access, k), ty, first, mask),
            None => self.b.load_in_place(self.nth_vector(access, k), ty, self.lanes, first),
        };
        (0..vectors).map(load).collect()
    }

    fn nth_vector(&self, access: Access, k: u32) -> Access {
        Access { offset: access.offset + k as u16 * u16::from(self.lanes) * access.stride, ..access }
    }

    /// The lanes of vector `k` of a run of `len` elements, unless they are all.
    fn run_mask(&self, len: Val<'b>, k: u32, ty: Type) -> Option<Val<'b>> {
        let lanes = u32::from(self.lanes);
        let count = (len.max(len.like(k * lanes)) - k * lanes).min(lanes);
        (count.constant() != Some(lanes.into())).then(|| self.first_lanes(count, ty))
    }

    /// Every lane of the index of an access. Only what fits an `i32` is left narrow.
    fn index(&self, access: Value) -> Val<'b> {
        let index = self.rewriter.func[access].args[0];
        let is_narrow = self.shapes.is_varying(index) && self.shapes.bound(index) <= i32::MAX as u64;
        let own = self.shapes.lanes.operand_type(self.shapes, access, 0);
        let lanes = if self.shapes.is_varying(index) { self.operand(index, own) } else { self.vector(index) };
        lanes.cast(if is_narrow { Type::U32 } else { Type::U64 }).splat(self.lanes)
    }

    /// Copies a store, or puts it off until the other fields of its elements are stored too.
    pub fn store(&mut self, access: Access, store: Value) {
        let func = self.rewriter.func;
        let (ty, first) = (func.ty(store), self.rewriter.val(func[store].args[0]));
        self.fields.loaded.retain(|key, _| key.0 != access.memory);
        let can_mask = self.shapes.context.isa.can_mask(ty);
        let pattern = Pattern::of(self.shapes, &func[store]);
        let continues = |&earlier: &Value| {
            let next =
                func[earlier].op.access().map(|at| Access { offset: at.offset + ty.bytes() as u16, ..at });
            next == Some(access) && func[earlier].args[0] == func[store].args[0] && func.ty(earlier) == ty
        };
        if !self.fields.stores.last().is_some_and(continues) {
            self.finish_stores();
        }
        match (pattern, self.running) {
            (Pattern::Consecutive, None) => self.b.store(access, first, self.vector(func[store].args[1])),
            (Pattern::Consecutive, Some(running)) if can_mask => {
                self.b.op(Op::Store(access), ty, &[first, self.vector(func[store].args[1]), running]);
            }
            (Pattern::Field { field, count }, _)
                if !self.is_divergent && field as usize == self.fields.stores.len() =>
            {
                self.fields.stores.push(store);
                if field + 1 == count {
                    self.store_elements(access, ty, first);
                }
            }
            _ => self.scatter(store),
        }
    }

    fn store_elements(&mut self, access: Access, ty: Type, first: Val<'b>) {
        let stores = std::mem::take(&mut self.fields.stores);
        let fields = stores.iter().map(|&store| self.vector(self.rewriter.func[store].args[1]));
        let (access, first) = as_scalars(access, ty, first);
        let len = self.present.unwrap_or(first.like(u32::from(self.lanes))) * stores.len() as u32;
        for (k, vector) in (0..).zip(zip(fields.collect())) {
            let operands: Vec<Val> = [first, vector].into_iter().chain(self.run_mask(len, k, ty)).collect();
            self.b.op(Op::Store(self.nth_vector(access, k)), ty, &operands);
        }
    }

    /// Makes the stores that were waiting for other fields.
    pub fn finish_stores(&mut self) {
        std::mem::take(&mut self.fields.stores).into_iter().for_each(|store| self.scatter(store));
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

/// The memory of an access as an array of `ty`, and the index there of the element `first`.
fn as_scalars(access: Access, ty: Type, first: Val) -> (Access, Val) {
    let count = u32::from(access.stride) / ty.bytes();
    (Access { stride: ty.bytes() as u16, offset: 0, ..access }, first.cast(Type::U64) << count.ilog2())
}

fn shuffle<'b>(shuffle: Shuffle, x: Val<'b>, y: Val<'b>) -> Val<'b> {
    x.builder.op(Op::Shuffle(shuffle), x.ty(), &[x, y])
}

/// Deals a run of vectors out to as many fields. Each round moves the lowest bit of an element's
/// place in the run to the top.
fn unzip(mut run: Vec<Val>) -> Vec<Val> {
    for _ in 0..run.len().ilog2() {
        let half = |half| run.chunks(2).map(move |pair| shuffle(Shuffle::Unzip(half), pair[0], pair[1]));
        run = half(0).chain(half(1)).collect();
    }
    run
}

/// The inverse of [`unzip`].
fn zip(mut fields: Vec<Val>) -> Vec<Val> {
    for _ in 0..fields.len().ilog2() {
        let (evens, odds) = fields.split_at(fields.len() / 2);
        let pairs = evens.iter().zip(odds);
        fields = pairs.flat_map(|(&x, &y)| [0, 1].map(|half| shuffle(Shuffle::Zip(half), x, y))).collect();
    }
    fields
}
