//! Turns accesses to whole columns into accesses to the bindings of a dispatch.
//!
//! A column may be larger than a binding, and a device may have fewer bindings than a kernel has columns.
//! Doing this last lets every other pass ignore both limits.

use std::cell::LazyCell;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Access, Func, Memory, Op, Type, Value};
use crate::target::Gpu;

/// Where a shader finds each column. What changes from one dispatch to the next, such as which
/// pieces are bound, is left to arguments, so that few layouts serve all sizes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Layout(pub(super) Vec<Placement>);

/// Where a dispatch finds one column.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Placement {
    /// Consecutive pieces in these bindings. If there are several, an argument numbers the first.
    Pieces(Range<u32>),
    /// A copy in this binding, among others. An argument is what to add to an index to find it.
    Packed(u32),
    /// In the bindings of the first output, which overwrites this input.
    Overwritten,
}

impl Placement {
    fn has_several_pieces(&self) -> bool {
        matches!(self, Placement::Pieces(bindings) if bindings.len() > 1)
    }

    fn has_argument(&self) -> bool {
        self.has_several_pieces() || matches!(self, Placement::Packed(_))
    }
}

impl Layout {
    pub(super) fn argument_words(&self) -> u32 {
        self.0.iter().filter(|placement| placement.has_argument()).count() as u32
    }
}

/// The columns of a shader: its inputs, then its outputs.
pub(crate) struct Columns<'a> {
    pub gpu: &'a Gpu,
    pub types: Vec<Type>,
    pub inputs: usize,
    /// Where the arguments of the layout start.
    pub first_word: u32,
}

/// `func` with each access to a column turned into one to a binding of this layout.
pub(crate) fn lower(
    func: &Func,
    &Columns { gpu, ref types, inputs, first_word }: &Columns,
    layout: &Layout,
) -> Func {
    let mut next_word = first_word;
    let mut columns = Vec::new();
    for (placement, &ty) in layout.0.iter().zip(types) {
        columns.push((placement, ty, next_word));
        next_word += u32::from(placement.has_argument());
    }
    let (b, cells) = (&Builder::continuing(func, func.stage), LazyCell::new(|| loads_by_cell(func)));
    let mut ahead = FxHashMap::<Value, Val>::default();
    b.finish(&Rewriter::with_params(b, func).block(&func.body, &mut |rewriter, value| {
        let (inst, access) = (&func[value], func[value].op.access()?);
        if let Some(loaded) = ahead.remove(&value).filter(|loaded| loaded.is_visible()) {
            return Some(smallvec![loaded]);
        }
        let args: SmallVec<[Val; 2]> = rewriter.flatten(&inst.args);
        let (column, memory): (_, fn(u32) -> Memory) = match access.memory {
            Memory::Input(input) if layout.0[input as usize] == Placement::Overwritten => {
                (inputs, Memory::Output)
            }
            Memory::Input(input) => (input as usize, Memory::Input),
            Memory::Output(output) => (inputs + output as usize, Memory::Output),
            _ => return None,
        };
        let (placement, ty, word) = columns[column];
        let argument = b.op(Op::Argument(word), Type::U32, &[]);
        // The loads of one cell share the search for its piece, so that they can be one access.
        let together = match access.memory {
            Memory::Input(input) if layout.0[input as usize].has_several_pieces() => {
                cells.get(&(access.memory, access.stride, inst.args[0])).cloned()
            }
            _ => None,
        };
        let together = together.unwrap_or_else(|| vec![value]);
        let touch = |binding: u32, index| {
            let moved = |access| Access { memory: memory(binding), ..access };
            let load = |&load: &Value| Some(b.load(moved(func[load].op.access()?), func.ty(load), index));
            match inst.op {
                Op::Load(_) => together.iter().filter_map(load).collect(),
                Op::Atomic(op, _) => vec![b.op(Op::Atomic(op, moved(access)), inst.ty, &[index, args[1]])],
                _ => {
                    b.store(moved(access), index, args[1]);
                    Vec::new()
                }
            }
        };
        // An access to whole words or cells of a column counts in those.
        let word_bits = (u32::from(access.stride) / ty.bytes()).ilog2();
        let (index, low) = (args[0], args[0].cast(Type::U32));
        let loaded = match placement {
            Placement::Packed(binding) => touch(*binding, ((low << word_bits) + argument) >> word_bits),
            Placement::Overwritten => unreachable!("only an input is overwritten"),
            Placement::Pieces(bindings) => {
                let piece_bits = gpu.piece_len(ty).ilog2() - word_bits;
                let binding = (index >> piece_bits).cast(Type::U32) - argument + bindings.start;
                let within = low & ((1u32 << piece_bits) - 1);
                switch(b, binding, bindings.clone(), &|binding| touch(binding, within))
            }
        };
        ahead.extend(together.into_iter().zip(loaded));
        // Nothing uses the value of a store.
        Some(smallvec![ahead.remove(&value).unwrap_or(index)])
    }))
}

/// The loads of each input at each index. An input does not change, so any of them may come early.
fn loads_by_cell(func: &Func) -> FxHashMap<(Memory, u16, Value), Vec<Value>> {
    let mut cells = FxHashMap::<_, Vec<Value>>::default();
    for (value, inst) in &func.insts {
        if let Op::Load(Access { memory: memory @ Memory::Input(_), stride, .. }) = inst.op {
            cells.entry((memory, stride, inst.args[0])).or_default().push(value);
        }
    }
    cells
}

/// The arm for `key`, by binary search. A key that is not among `keys` gets any arm.
pub(super) fn switch<'b>(
    b: &'b Builder,
    key: Val<'b>,
    keys: Range<u32>,
    arm: &dyn Fn(u32) -> Vec<Val<'b>>,
) -> Vec<Val<'b>> {
    if keys.len() < 2 {
        return arm(keys.start);
    }
    let middle = keys.start.midpoint(keys.end);
    b.branch(
        key.lt(middle),
        || switch(b, key, keys.start..middle, arm),
        || switch(b, key, middle..keys.end, arm),
    )
}
