//! Values with operators, so that an algorithm in the compiler reads like its textbook.

use std::ops;

use super::Builder;
use crate::ir::{Inst, Op, Type, Value};

/// A value of a function under construction.
#[derive(Clone, Copy)]
pub struct Val<'b> {
    /// The function that it belongs to.
    pub builder: &'b Builder,
    /// Its name there.
    pub value: Value,
}

/// A value, or a literal that takes the type that is wanted.
pub trait Operand<'b>: Copy {
    /// The operand as a value; `ty` is the type that a literal gets.
    fn as_val(self, builder: &'b Builder, ty: Type) -> Val<'b>;
}

impl<'b> Operand<'b> for Val<'b> {
    fn as_val(self, _: &'b Builder, _: Type) -> Val<'b> {
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn as_val(self, builder: &'b Builder, ty: Type) -> Val<'b> {
        builder.float(ty, self)
    }
}

macro_rules! integer_operands {
    ($($int:ty)*) => {$(
        impl<'b> Operand<'b> for $int {
            fn as_val(self, builder: &'b Builder, ty: Type) -> Val<'b> {
                builder.int(ty, self.into())
            }
        }
    )*};
}
integer_operands!(i32 u32 i64 u64 i128);

impl PartialEq for Val<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

macro_rules! methods {
    ($($kind:ident $name:ident $op:ident;)*) => {$(methods!(@$kind $name $op);)*};
    (@unary $name:ident $op:ident) => {
        #[doc = concat!("[`Op::", stringify!($op), "`].")]
        pub fn $name(self) -> Self {
            self.builder.op(Op::$op, self.ty(), &[self])
        }
    };
    (@count $name:ident $op:ident) => {
        #[doc = concat!("[`Op::", stringify!($op), "`].")]
        pub fn $name(self) -> Self {
            self.builder.op(Op::$op, Type::U32, &[self])
        }
    };
    (@binary $name:ident $op:ident) => {
        #[doc = concat!("[`Op::", stringify!($op), "`].")]
        pub fn $name(self, other: impl Operand<'b>) -> Self {
            self.binary(Op::$op, other)
        }
    };
    (@compare $name:ident $op:ident) => {
        #[doc = concat!("[`Op::", stringify!($op), "`].")]
        pub fn $name(self, other: impl Operand<'b>) -> Self {
            self.builder.op(Op::$op, Type::Bool, &[self, self.like(other)])
        }
    };
}

impl<'b> Val<'b> {
    fn with_inst<R>(self, read: impl FnOnce(&Inst) -> R) -> R {
        read(&self.builder.state.borrow().insts[self.value])
    }

    /// Its type.
    pub fn ty(self) -> Type {
        self.with_inst(|inst| inst.ty)
    }

    /// Its number of lanes.
    pub fn lanes(self) -> u8 {
        self.with_inst(|inst| inst.lanes)
    }

    /// The operation that defines it.
    pub fn op(self) -> Op {
        self.with_inst(|inst| inst.op)
    }

    /// An operand of the operation that defines it.
    pub fn arg(self, k: usize) -> Self {
        self.builder.val(self.with_inst(|inst| inst.args[k]))
    }

    /// Its bits, if it is a constant of at most 64 bits.
    pub fn constant(self) -> Option<u64> {
        match self.op() {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// Its bits, if it is the same constant in every lane.
    pub fn splatted(self) -> Option<u64> {
        if self.op() == Op::Splat { self.arg(0) } else { self }.constant()
    }

    /// A bound on its bits, read as an unsigned number. It says nothing of types past 64 bits.
    pub fn at_most(self) -> u64 {
        self.builder.state.borrow().info[self.value].at_most
    }

    /// Whether it is an integer of at most 64 bits that is known not to be negative.
    pub fn is_natural(self) -> bool {
        self.builder.state.borrow().is_natural(self.value)
    }

    /// Whether it may carry a fault.
    pub fn is_tainted(self) -> bool {
        self.builder.state.borrow().info[self.value].tainted
    }

    /// Whether the block that defines it is still open.
    pub fn is_visible(self) -> bool {
        self.builder.state.borrow().is_visible(self.value)
    }

    /// Whether it is computed outside the innermost open loop, so that whatever is derived from
    /// it alone, without branches, is hoisted too.
    pub fn is_loop_invariant(self) -> bool {
        let state = self.builder.state.borrow();
        let depth = state.info[self.value].depth as usize;
        state.open_blocks[depth + 1..].iter().any(|block| block.construct.is_loop())
    }

    /// `operand`, with this value's type if it is a literal.
    pub fn like(self, operand: impl Operand<'b>) -> Self {
        operand.as_val(self.builder, self.ty())
    }

    /// An operation on this and another value of its type.
    pub fn binary(self, op: Op, other: impl Operand<'b>) -> Self {
        self.builder.op(op, self.ty(), &[self, self.like(other)])
    }

    fn shift(self, op: Op, amount: impl Operand<'b>) -> Self {
        self.builder.op(op, self.ty(), &[self, amount.as_val(self.builder, Type::U32)])
    }

    methods! {
        unary abs Abs; unary sqrt Sqrt; unary floor Floor; unary ceil Ceil; unary trunc Trunc; unary round_even RoundEven;
        unary swap_bytes SwapBytes; unary reverse_bits ReverseBits;
        count count_ones CountOnes; count leading_zeros LeadingZeros; count trailing_zeros TrailingZeros;
        binary min Min; binary max Max;
        compare equals Eq; compare differs Ne; compare lt Lt; compare le Le;
    }

    /// `self > other`.
    pub fn gt(self, other: impl Operand<'b>) -> Self {
        self.like(other).lt(self)
    }

    /// `self >= other`.
    pub fn ge(self, other: impl Operand<'b>) -> Self {
        self.like(other).le(self)
    }

    /// [`Op::Rotate`].
    pub fn rotate(self, amount: impl Operand<'b>) -> Self {
        self.shift(Op::Rotate, amount)
    }

    /// [`Op::IsNan`].
    pub fn is_nan(self) -> Self {
        self.builder.op(Op::IsNan, Type::Bool, &[self])
    }

    /// `yes` if this `bool` holds, else `no`.
    pub fn select(self, yes: Self, no: impl Operand<'b>) -> Self {
        self.builder.op(Op::Select, yes.ty(), &[self, yes, yes.like(no)])
    }

    /// [`Op::Part`].
    pub fn part(self, k: u8) -> Self {
        self.builder.op(Op::Part(k), self.ty().part(), &[self])
    }

    /// The parts of a record. Any other value is its own one part.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        (0..self.ty().part_count()).map(move |k| if self.ty().is_record() { self.part(k) } else { self })
    }

    /// [`Op::Cast`].
    pub fn cast(self, ty: Type) -> Self {
        self.builder.op(Op::Cast, ty, &[self])
    }

    /// [`Op::Bitcast`].
    pub fn bitcast(self, ty: Type) -> Self {
        self.builder.op(Op::Bitcast, ty, &[self])
    }

    /// The bits of a float, as an unsigned integer.
    pub fn to_bits(self) -> Self {
        self.bitcast(self.ty().unsigned())
    }

    /// Promises that this is at most `limit`.
    pub fn assume_at_most(self, limit: u64) -> Self {
        self.builder.op(Op::AtMost(limit), self.ty(), &[self])
    }

    /// [`Op::After`]: this value, with the fault of `other` if that has one.
    pub fn after(self, other: Self) -> Self {
        self.builder.op(Op::After, self.ty(), &[self, other])
    }

    /// A `bool` that says whether this value has no fault.
    pub fn is_sound(self) -> Self {
        self.builder.op(Op::Holds, Type::Bool, &[self.builder.bool(true).after(self)])
    }

    /// [`Op::Observe`]: reports its fault under a `u32` key.
    pub fn observe(self, key: Self) -> Self {
        self.builder.op(Op::Observe, self.ty(), &[self, key])
    }

    /// [`Op::Fma`]: `self * factor + addend`.
    pub fn mul_add(self, factor: impl Operand<'b>, addend: impl Operand<'b>) -> Self {
        self.builder.op(Op::Fma, self.ty(), &[self, self.like(factor), self.like(addend)])
    }

    fn halves(self, ops: [Op; 2], args: &[Self]) -> (Self, Self) {
        ops.map(|op| self.builder.op(op, self.ty(), args)).into()
    }

    /// The low and high half of the unsigned `self * factor + c + d`.
    pub fn wide_mul_add(
        self,
        factor: impl Operand<'b>,
        c: impl Operand<'b>,
        d: impl Operand<'b>,
    ) -> (Self, Self) {
        self.halves([Op::MulAddLow, Op::MulAddHigh], &[self, self.like(factor), self.like(c), self.like(d)])
    }

    /// The unsigned `self + other + carry`, and the carry out. Carries are 0 or 1.
    pub fn add_carry(self, other: impl Operand<'b>, carry: impl Operand<'b>) -> (Self, Self) {
        self.halves([Op::AddCarry, Op::CarryOut], &[self, self.like(other), self.like(carry)])
    }

    /// The unsigned `self - other - borrow`, and the borrow out. Borrows are 0 or 1.
    pub fn sub_borrow(self, other: impl Operand<'b>, borrow: impl Operand<'b>) -> (Self, Self) {
        self.halves([Op::SubBorrow, Op::BorrowOut], &[self, self.like(other), self.like(borrow)])
    }

    /// A scalar broadcast to `lanes` lanes. A vector stays as it is.
    pub fn splat(self, lanes: u8) -> Self {
        if self.lanes() >= lanes {
            self
        } else {
            self.builder.op_with_lanes(Op::Splat, self.ty(), lanes, &[self])
        }
    }
}

macro_rules! operators {
    ($($via:ident: $($Trait:ident $method:ident $op:ident),*;)*) => {$($(
        impl<'b, R: Operand<'b>> ops::$Trait<R> for Val<'b> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.$via(Op::$op, other)
            }
        }
    )*)*};
}
operators! {
    binary: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem;
    binary: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor;
    shift: Shl shl Shl, Shr shr Shr;
}

impl ops::Neg for Val<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.builder.op(Op::Neg, self.ty(), &[self])
    }
}

impl ops::Not for Val<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.builder.op(Op::Not, self.ty(), &[self])
    }
}

/// `yes` if `test` holds, else `no`.
pub fn choose<'b>(test: Val<'b>, yes: &[Val<'b>], no: &[Val<'b>]) -> Vec<Val<'b>> {
    yes.iter().zip(no).map(|(&yes, &no)| test.select(yes, no)).collect()
}
