//! Reaches elements of less than 32 bits through the words that hold them.

use super::carrier;
use crate::build::Val;
use crate::ir::{Access, Combining, Memory, Op, Type};

/// [`Op::Load`].
pub fn load(access: Access, ty: Type, index: Val) -> Val {
    let Word { access, index, shift } = Word::of(access, index);
    from_word(index.builder.load(access, Type::U32, index) >> shift, ty)
}

/// [`Op::Store`].
pub fn store<'b>(access: Access, ty: Type, index: Val<'b>, value: Val<'b>) -> Val<'b> {
    let (b, new) = (index.builder, value.cast(Type::U32));
    let Word { access, index, shift } = Word::of(access, index);
    if matches!(access.memory, Memory::Shared(_) | Memory::Private(_)) {
        return b.op(Op::Store(access), Type::U32, &[index, new]);
    }
    // Other invocations may change the rest of the word meanwhile, but none changes these bits.
    let old = b.load(access, Type::U32, index) >> shift;
    let flips = (old ^ new) & Type::uint(8 * ty.bytes()).mask();
    b.op(Op::Atomic(Combining::Xor, access), Type::U32, &[index, flips << shift])
}

/// The value of type `ty` that the low bits of `word` hold.
pub fn from_word(word: Val, ty: Type) -> Val {
    if ty == Type::Bool { (word & 1).differs(0) } else { word.cast(carrier(ty)) }
}

/// A word in memory, and the bit of it at which an element starts.
struct Word<'b> {
    access: Access,
    index: Val<'b>,
    shift: Val<'b>,
}

impl<'b> Word<'b> {
    fn of(access: Access, index: Val<'b>) -> Self {
        let Access { memory, stride, offset, .. } = access;
        if stride % 4 == 0 {
            let shift = index.like(i32::from(offset % 4 * 8));
            return Self { access: Access { offset: offset & !3, ..access }, index, shift };
        }
        // A binding has fewer than 2^32 bytes.
        let byte = index * i32::from(stride) + i32::from(offset);
        Self { access: Access::of(memory, Type::U32), index: byte >> 2, shift: (byte & 3) << 3 }
    }
}
