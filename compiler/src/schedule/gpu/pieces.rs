//! Turns accesses to whole columns into accesses to the bindings of a dispatch.

use std::ops::Range;

use crate::build::{Builder, Val, rewrite};
use crate::ir::{Access, Func, Memory, Op, Type};
use crate::target::Gpu;

/// Where a shader finds each column. What changes from one dispatch to the next, such as which
/// pieces are bound, is left to arguments, so that few layouts serve all sizes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Layout(pub(super) Vec<Window>);

/// The part of a column that a dispatch can reach.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Window {
    /// Consecutive pieces in these bindings. If there are several, an argument numbers the first.
    Pieces(Range<u32>),
    /// A copy in this binding, among others. An argument is what to add to an index to find it.
    Packed(u32),
    /// That of the first output, which overwrites this input.
    Overwritten,
}

impl Window {
    fn has_argument(&self) -> bool {
        match self {
            Window::Pieces(bindings) => bindings.len() > 1,
            Window::Packed(_) => true,
            Window::Overwritten => false,
        }
    }
}

impl Layout {
    pub(super) fn argument_words(&self) -> u32 {
        self.0.iter().filter(|window| window.has_argument()).count() as u32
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

pub(crate) fn lower(
    func: &Func,
    &Columns { gpu, ref types, inputs, first_word }: &Columns,
    layout: &Layout,
) -> Func {
    let mut next_word = first_word;
    let mut columns = Vec::new();
    for (window, &ty) in layout.0.iter().zip(types) {
        columns.push((window, ty, next_word));
        next_word += u32::from(window.has_argument());
    }
    rewrite(func, func.stage, |b, inst, args| {
        let access = inst.op.access()?;
        let (column, memory): (_, fn(u32) -> Memory) = match access.memory {
            Memory::Input(input) if layout.0[input as usize] == Window::Overwritten => {
                (inputs, Memory::Output)
            }
            Memory::Input(input) => (input as usize, Memory::Input),
            Memory::Output(output) => (inputs + output as usize, Memory::Output),
            _ => return None,
        };
        let (window, ty, word) = columns[column];
        let argument = b.op(Op::Argument(word), Type::U32, &[]);
        let touch = |binding: u32, index| {
            let access = Access { memory: memory(binding), ..access };
            match inst.op {
                Op::Load(_) => vec![b.load(access, inst.ty, index)],
                Op::Atomic(op, _) => vec![b.op(Op::Atomic(op, access), inst.ty, &[index, args[1]])],
                _ => {
                    b.store(access, index, args[1]);
                    Vec::new()
                }
            }
        };
        // An access to whole words or cells of a column counts in those.
        let word_bits = (u32::from(access.stride) / ty.bytes()).ilog2();
        let (index, low) = (args[0], args[0].cast(Type::U32));
        let loaded = match window {
            Window::Packed(binding) => touch(*binding, ((low << word_bits) + argument) >> word_bits),
            Window::Overwritten => unreachable!("only an input is overwritten"),
            Window::Pieces(bindings) => {
                let piece_bits = gpu.piece_len(ty).ilog2() - word_bits;
                let binding = (index >> piece_bits).cast(Type::U32) - argument + bindings.start;
                let within = low & ((1u32 << piece_bits) - 1);
                switch(b, binding, bindings.clone(), &|binding| touch(binding, within))
            }
        };
        // Nothing uses the value of a store.
        Some(loaded.first().copied().unwrap_or(index))
    })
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
