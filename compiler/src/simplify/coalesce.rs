//! Load and store coalescing: a word that is put together from neighbouring narrow loads becomes one load, and a
//! word that is taken apart into neighbouring narrow stores becomes one store.
//!
//! Hashes and parsers do this to every byte. In vectors, the shuffles that it saves cost several times what the
//! memory does. Every supported CPU is little-endian, and takes words at any address.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Access, Block, Func, Inst, Memory, Op, Stmt, Terms, Type, Value};

/// The most bytes in a word, and so the most parts.
const MOST_PARTS: usize = 8;

/// A narrow load or store, and the bit of the word at which its value lies.
type Part = (Value, u64);

/// Narrow accesses that together move one word.
#[derive(Clone)]
struct Word {
    ty: Type,
    access: Access,
    /// Its index among the words of the memory, as some terms plus a constant.
    index: (Terms, i64),
    /// The index of its first part.
    first_index: Value,
    count: u64,
    is_big_endian: bool,
}

/// What becomes of a narrow store.
enum Store {
    /// A later one takes its place.
    Dropped,
    /// It stores a whole word, with this value.
    Whole(Word, Value),
}

/// `func` with one access for each word whose parts it loads from an input, or stores to an output. It
/// must not be vectorised yet, since a word has no mask.
pub fn with_coalesced_accesses(func: Func) -> Func {
    if !func.any(|inst| inst.op.access().is_some() && is_narrow(inst)) {
        return func;
    }
    let mut stores = FxHashMap::default();
    find_stores(&func, &func.body, &mut stores);
    let b = &Builder::continuing(&func, func.stage);
    let results = Rewriter::with_params(b, &func).block(&func.body, &mut |rewriter, value| {
        Some(match stores.get(&value) {
            Some(Store::Dropped) => SmallVec::new(),
            Some(Store::Whole(word, source)) => {
                b.store(
                    word.access,
                    word.index(rewriter),
                    word.in_memory_order(rewriter.val(*source).cast(word.ty)),
                );
                SmallVec::new()
            }
            None => {
                let word = Word::of(&func, &loaded_parts(&func, value)?)?;
                let index = word.index(rewriter);
                // The indices of all parts have the same terms, and so the same faults.
                let loaded = b.load(word.access, word.ty, index).after(index);
                smallvec![word.in_memory_order(loaded).cast(func.ty(value))]
            }
        })
    });
    b.finish(&results)
}

fn is_narrow(inst: &Inst) -> bool {
    inst.ty.is_int() && !inst.ty.is_signed() && inst.ty.bits() < 32
}

fn without_bounds(func: &Func, value: Value) -> Value {
    if let Op::AtMost(_) = func[value].op { without_bounds(func, func[value].args[0]) } else { value }
}

/// A load without the operation that gives it the faults of its own index.
fn bare_load(func: &Func, value: Value) -> Value {
    let value = without_bounds(func, value);
    match func[value].args[..] {
        [load, index] if func[value].op == Op::After && func[load].args[..] == [index] => load,
        _ => value,
    }
}

/// `x` and `k` if `value` is `x` shifted by the constant `k` in this direction, and else `value` and 0.
fn unshifted(func: &Func, value: Value, shift: Op) -> (Value, u64) {
    let value = without_bounds(func, value);
    match func[value].args[..] {
        [x, amount]
            if func[value].op == shift
                && let Some(bits) = func.constant(amount) =>
        {
            (without_bounds(func, x), bits)
        }
        _ => (value, 0),
    }
}

/// The narrow loads that a value joins, if that is all it does and it is wide enough for them.
fn loaded_parts(func: &Func, root: Value) -> Option<SmallVec<[Part; MOST_PARTS]>> {
    // The parts have no bits in common, so all three operations join them alike.
    let joins = |value: Value| matches!(func[value].op, Op::Or | Op::Add | Op::Xor);
    if !joins(root) || !func.ty(root).is_int() {
        return None;
    }
    let (mut parts, mut pending) =
        (SmallVec::new(), SmallVec::<[Part; MOST_PARTS]>::from_slice(&[(root, 0)]));
    while let Some((value, outer)) = pending.pop() {
        let (value, inner) = unshifted(func, value, Op::Shl);
        let (inst, bit) = (&func[value], outer + inner);
        match inst.op {
            _ if parts.len() + pending.len() >= MOST_PARTS => return None,
            _ if joins(value) => pending.extend(inst.args.iter().map(|&arg| (arg, bit))),
            Op::Cast => {
                let load = bare_load(func, inst.args[0]);
                let is_input = matches!(func[load].op, Op::Load(Access { memory: Memory::Input(_), .. }));
                let fits = || bit + u64::from(func.ty(load).bits()) <= func.ty(root).bits().into();
                (is_input && is_narrow(&func[load]) && fits()).then(|| parts.push((load, bit)))?;
            }
            _ => return None,
        }
    }
    Some(parts)
}

/// Finds the runs of stores that take a word apart. Nothing else touches their memory within a run, so all can
/// wait for the last.
fn find_stores(func: &Func, block: &Block, found: &mut FxHashMap<Value, Store>) {
    let mut runs = FxHashMap::<Memory, (Value, Vec<Part>)>::default();
    for stmt in &block.stmts {
        let Stmt::Let(value) = *stmt else {
            runs.clear();
            stmt.blocks().for_each(|inner| find_stores(func, inner, found));
            continue;
        };
        let inst = &func[value];
        let Some(Access { memory: memory @ Memory::Output(_), .. }) = inst.op.access() else { continue };
        let Some((source, bit)) = stored_part(func, inst) else {
            runs.remove(&memory);
            continue;
        };
        let (whole, parts) = runs.entry(memory).or_insert((source, Vec::new()));
        if *whole != source {
            (*whole, *parts) = (source, Vec::new());
        }
        parts.push((value, bit));
        if parts.len() as u32 * inst.ty.bits() == func.ty(source).bits() {
            if let Some(word) = Word::of(func, parts) {
                found.extend(parts.iter().map(|&(store, _)| (store, Store::Dropped)));
                found.insert(value, Store::Whole(word, source));
            }
            parts.clear();
        }
    }
}

/// The integer of which a store takes some bits, and the first of them.
fn stored_part(func: &Func, store: &Inst) -> Option<(Value, u64)> {
    let (Op::Store(_), &[_, value]) = (store.op, &store.args[..]) else { return None };
    let cast =
        Some(&func[without_bounds(func, value)]).filter(|cast| cast.op == Op::Cast && is_narrow(cast))?;
    Some(unshifted(func, cast.args[0], Op::Shr)).filter(|&(source, _)| func.ty(source).is_int())
}

impl Word {
    /// The word that some parts make, if they are neighbours in memory, in either order, and begin at a multiple
    /// of their count.
    fn of(func: &Func, parts: &[Part]) -> Option<Self> {
        let (first, count) = (&func[parts[0].0], parts.len() as i64);
        let (access, bits) = (first.op.access()?, u64::from(first.ty.bits()));
        let is_alike =
            |&(part, _): &Part| func[part].op == first.op && func[part].args.len() == first.args.len();
        let is_packed = u32::from(access.stride) == first.ty.bytes() && access.offset == 0;
        if !(is_packed
            && matches!(count, 2 | 4 | 8)
            && count as u64 * bits <= 64
            && parts.iter().all(is_alike))
        {
            return None;
        }
        let mut places =
            Vec::from_iter(parts.iter().map(|&(part, bit)| (func.linear(func[part].args[0]), bit, part)));
        places.sort_unstable_by_key(|place| place.0.1);
        let ((terms, start), _, lowest) = &places[0];
        let are_neighbours =
            (0..).zip(&places).all(|(k, ((own, constant), ..))| own == terms && *constant == start + k);
        let is_aligned = start % count == 0 && terms.iter().all(|&(_, factor)| factor as i64 % count == 0);
        let ascending = || (0..count as u64).map(|k| k * bits);
        let is_big_endian = bits == 8 && places.iter().map(|place| place.1).eq(ascending().rev());
        let is_ordered = is_big_endian || places.iter().map(|place| place.1).eq(ascending());
        (are_neighbours && is_aligned && is_ordered).then(|| Self {
            ty: Type::uint((count as u64 * bits) as u32),
            access: Access { stride: access.stride * count as u16, ..access },
            index: (
                terms.iter().map(|&(term, factor)| (term, (factor as i64 / count) as u64)).collect(),
                start / count,
            ),
            first_index: func[*lowest].args[0],
            count: count as u64,
            is_big_endian,
        })
    }

    fn index<'b>(&self, rewriter: &Rewriter<'b, '_>) -> Val<'b> {
        let (first, (terms, constant)) = (rewriter.val(self.first_index), &self.index);
        let sum = terms.iter().fold(first.like(0), |sum, &(term, factor)| sum + rewriter.val(term) * factor);
        (sum + *constant as u64).assume_at_most(first.at_most() / self.count)
    }

    /// Swapping the bytes is its own inverse, so this serves loads and stores.
    fn in_memory_order<'b>(&self, word: Val<'b>) -> Val<'b> {
        if self.is_big_endian { word.swap_bytes() } else { word }
    }
}
