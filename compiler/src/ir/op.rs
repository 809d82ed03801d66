//! The operations of the scalar IR, with their meaning.

use serde::{Deserialize, Serialize};

use super::{Stage, Type};
use crate::field::{Modular, Prime};

/// Numbers the lines of user code that one function can blame for a fault. The lines themselves
/// are kept beside the function, so that they stay out of cache keys.
pub type Site = u32;

/// Somewhere that a kernel loads from or stores to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Memory {
    /// A column that nothing writes while the kernel runs.
    Input(u32),
    /// A column that the kernel writes.
    Output(u32),
    /// The record of a fault: see [`crate::status`].
    Status,
    /// Scratch space of one workgroup.
    Shared(u32),
    /// Scratch space of one invocation.
    Private(u32),
}

/// The address `index * stride + offset` in a memory, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    /// Where.
    pub memory: Memory,
    /// Bytes from one index to the next.
    pub stride: u16,
    /// Bytes into the element.
    pub offset: u16,
    /// Whether a load from an input must stay behind the check that makes it safe.
    pub is_pinned: bool,
}

impl Access {
    /// Whole elements of `ty`. Columns are packed; scratch space gives each element a word at least.
    pub fn of(memory: Memory, ty: Type) -> Self {
        let least = if matches!(memory, Memory::Input(_) | Memory::Output(_)) { 1 } else { 4 };
        Self { memory, stride: ty.bytes().max(least) as u16, offset: 0, is_pinned: false }
    }
}

/// An operation. Unless it says otherwise, its operands and its result have one type, integers
/// wrap, and floats follow IEEE 754.
///
/// Arithmetic is total, so any of it may be hoisted or run in a lane that does not need it.
/// Legalisation narrows some operations to the operands that machines agree on, as noted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    /// A constant of at most 64 bits, with the bits above its width zero.
    Const(u64),
    /// Defined by the function or by a control statement, not by an instruction.
    Param,

    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`. Integers round toward zero, and a divisor of 0 acts as 1.
    /// Once legal: never 0, and never `MIN / -1`.
    Div,
    /// The remainder of [`Op::Div`]; Rust's `%` on floats. Not legal.
    Rem,
    /// `-a`.
    Neg,
    /// `|a|`.
    Abs,
    /// `b` if it is less or `a` is NaN, else `a`. Once legal: integers only.
    Min,
    /// `b` if it is greater or `a` is NaN, else `a`. Once legal: integers only.
    Max,

    /// `a & b`, on integers and `bool`.
    And,
    /// `a | b`.
    Or,
    /// `a ^ b`.
    Xor,
    /// `!a`.
    Not,
    /// `a << n` for any `u32` amount. Once legal: less than the width.
    Shl,
    /// `a >> n`, arithmetic on signed types. Amounts as for [`Op::Shl`].
    Shr,
    /// Rotates left by a `u32` that is less than the width.
    Rotate,
    /// The number of ones, as a `u32`.
    CountOnes,
    /// The number of leading zeros, as a `u32`.
    LeadingZeros,
    /// The number of trailing zeros, as a `u32`.
    TrailingZeros,
    /// The bytes in the opposite order.
    SwapBytes,
    /// The bits in the opposite order.
    ReverseBits,
    /// The low (0) or high (1) half of the product of two `u64`s as polynomials over GF(2).
    Carryless(u8),

    /// The upper half of the unsigned `a * b + c + d`, which cannot overflow the two halves.
    MulAddHigh,
    /// The lower half of the same.
    MulAddLow,
    /// The unsigned `a + b + c`, where `c` is 0 or 1.
    AddCarry,
    /// The carry out of the same, as 0 or 1.
    CarryOut,
    /// The unsigned `a - b - c`, where `c` is 0 or 1.
    SubBorrow,
    /// The borrow out of the same, as 0 or 1.
    BorrowOut,

    /// `(high, low, d)`: two `u64`s divided by a third. Its maker sees to it that `high < d`,
    /// whichever branches are taken. Only from AVX2 on.
    DivWide,
    /// The product of the low 32 bits of two `u64`s.
    MulWords,
    /// The same of signed words. Only in vectors, from AVX2 on.
    MulSignedWords,
    /// `(p, 1 / p, a, b, …)`: a signed `u32` that is congruent to `(a·b + …) / 2^32` modulo `p`, and less in size.
    /// The factors of a single product are signed and at most `p` in size. Up to four have factors from 0 to `p - 1`.
    /// Only from AVX2 on.
    MulReduce,
    /// The even (0) or the odd (1) lanes of some `u32`s, in the low halves of half as many `u64`s.
    Words(u8),
    /// The `u32`s whose even and odd lanes are the high halves of two vectors of `u64`s.
    HighWords,
    /// `(a, b, c)`: `c` plus the low (0) or high (1) 52 bits of the product of the low 52 of `a` and `b`.
    MulAdd52(u8),
    /// For each byte, which is below 16, that one of the sixteen 4-bit digits of this table. Only in vectors.
    LookUp(u64),
    /// The sum of the bytes of a `u64`. Only in vectors.
    SumBytes,
    /// Arithmetic on `u32`s that each hold two `i16`s. Once legal: only vectors, from AVX2 on.
    Pairs(PairOp),

    /// Arithmetic on the stored elements of a prime field. Not legal.
    Modular(Modular, &'static Prime),

    /// The first result of one of the function's callees, which is pure and total. Each lane is
    /// a call of its own, and a scalar operand stands for itself in every lane.
    Call(u16),
    /// `(call)`: one of its later results.
    Returned(u16),
    /// `(result, operands...)`: a call as a CPU makes it. Each is the constant index of a slot in
    /// private memory. The callee has the first as its one output, and the others as its inputs.
    Invoke(u16, Access),

    /// One part of a record. Not legal.
    Part(u8),
    /// The record with these parts. A fault in one is a fault of the whole. Not legal.
    Compose,

    /// `a == b`, a `bool`.
    Eq,
    /// `a != b`.
    Ne,
    /// `a < b`.
    Lt,
    /// `a <= b`.
    Le,
    /// `if test { a } else { b }`. A fault in the other operand is no fault.
    Select,
    /// Rust's `as`, between numbers and from `bool`.
    Cast,
    /// The same bits as another type, between a float and an integer.
    Bitcast,
    /// The low (0) or high (1) `u32` of an `f64`, for a GPU, which may have no 64-bit integers.
    FloatWord(u8),
    /// `(low, high)`: the `f64` with these two `u32`s.
    FloatFromWords,
    /// The `f32` that equals the `f16` with these bits. Only as traced.
    FromHalf,
    /// The bits of the `f16` that is nearest to an `f32`, as a `u16`. Only as traced.
    ToHalf,
    /// A wide integer from `u64` words, least significant first. Not legal.
    Concat,
    /// Its operand, an unsigned integer that is promised to be at most this.
    AtMost(u64),

    /// The square root.
    Sqrt,
    /// `a * b + c`, rounded once, except that a GPU may round twice.
    Fma,
    /// Rounds toward negative infinity.
    Floor,
    /// Rounds toward positive infinity.
    Ceil,
    /// Rounds toward zero.
    Trunc,
    /// Rounds to the nearest integer, ties to even.
    RoundEven,
    /// Whether a float is NaN. Not legal.
    IsNan,
    /// A transcendental function. Not legal.
    Math(MathFn),

    /// `(value, model)`: the value, with the derivative of the model. Only in a function that is differentiated.
    Surrogate,
    /// `a * b`, but 0 if `a` is, whatever `b` is. Only in a derivative that is not finished.
    StrongMul,
    /// Any `u64` that is at least its operand, as the room for a tape is. So all the members of a batch can share one.
    /// Only in a derivative that is not finished, and as the whole function of a single value.
    UpperBound,

    /// The index along one axis of the element being computed. In a kernel, the axis is one of its own.
    Coord(u8),
    /// The element at some coordinates of one of the arrays that a closure reads.
    Read {
        /// Which array.
        slot: u32,
        /// Who is to blame if the coordinates are out of bounds.
        site: Site,
    },
    /// `(divisor, dividend)`: the divisor, with a fault if it is zero.
    NonZero(Site),
    /// `(index, extent)`: the index, or 0 with a fault if it is not less than the extent.
    InBounds(Site),
    /// `(counter, limit)`: the counter, in the body of a loop whose test is that it is below the limit.
    Counter,
    /// `(value, other)`: the value, with the fault of `other` if that has one, before its own.
    After,
    /// Whether a `bool` is true and has no fault. The result has no fault.
    Holds,
    /// `(value, key)`: reports the value's fault, and is the value without it. Of several
    /// reports, the one with the lowest `u32` key is shown.
    Observe,

    /// The row-major position of the element being computed.
    Position,
    /// The row-major position among the kernel's parallel axes.
    Row,
    /// The same among its inner axes.
    Column,
    /// A value from the host, at this 32-bit word of the kernel's arguments.
    Argument(u32),

    /// `(index)`. With more lanes than its index, it loads from consecutive indices.
    /// A mask may follow: lanes where it is false touch no memory, and are 0.
    Load(Access),
    /// `(index, value)`. Lanes and masks as for [`Op::Load`].
    Store(Access),
    /// `(index, value)`: keeps the lesser `u32` in the record of a fault, whoever shares that.
    AtomicMin(Access),
    /// `(index, value)`: combines a 32-bit integer with the one in memory, atomically. On a GPU it gives the old
    /// one, and makes the loads and stores of its memory atomic too.
    Atomic(Combining, Access),
    /// `(index)`: asks for memory that will soon be touched, and may lie anywhere. Only from AVX2 on.
    Prefetch(Access),
    /// Ends the kernel at once. Only on a CPU, and outside its vectors and callees.
    Exit,
    /// Waits for the whole workgroup, and makes its shared stores visible.
    Barrier,
    /// The invocation's number within its workgroup, a `u32`.
    LocalId,
    /// The workgroup's number within its launch, a `u32`.
    GroupId,
    /// Something of the invocation's subgroup, a `u32`. Only on a GPU that has subgroups.
    Subgroup(Subgroup),

    /// The value that its operand has in another iteration of a [`LoopKind::Lanes`](super::LoopKind::Lanes).
    Exchange(Exchange),

    /// A scalar in every lane.
    Splat,
    /// The lane's number times this, wrapped to the type.
    Iota(u64),
    /// Whether any lane of a `bool` is true.
    Any,
    /// One lane, as a scalar.
    Lane(u8),
    /// The lanes from this one on, as a vector of fewer lanes.
    Slice(u8),
    /// Lanes from two vectors.
    Shuffle(Shuffle),
    /// Vectors of one [chunk](CHUNK_BYTES) each, end to end.
    Join,
    /// [`Shuffle::Zip`] within each chunk of two vectors.
    ZipChunks(u8),
    /// The same permutation of the lanes of each chunk, or of a vector that is shorter than one.
    Permute {
        /// Digit `k`, of four bits, is the lane that lane `k` comes from.
        sources: u64,
        /// Lane `k` is 0 unless bit `k` is set.
        kept: u16,
    },
}

/// The size of the parts of a vector within which every vector unit can move lanes freely.
pub const CHUNK_BYTES: u32 = 16;

/// The size of a line of the cache.
pub const LINE_BYTES: usize = 64;

/// The lane whose value an [`Op::Exchange`] gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Exchange {
    /// The first.
    First,
    /// The last.
    Last,
    /// The one whose number differs in this bit.
    Butterfly(u8),
    /// `(value, fill)`. The lanes form pairs of groups of this size, a power of two. The second group
    /// of a pair gets the last lane of the first, and the first gets `fill`, which all lanes share.
    LeftTotal(u8),
}

/// What an [`Op::Atomic`] does, named as the plain operation is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Combining {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
}

/// What an invocation can learn of its subgroup. The lanes with the same `lane / 32` must run the last two together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Subgroup {
    /// The most invocations in one. Any may have fewer.
    Size,
    /// How many the workgroup has.
    Count,
    /// Its number among those.
    Id,
    /// The invocation's number within it.
    Lane,
    /// `(word, lane)`: the word that this lane has.
    Read,
    /// `(test)`: bit `lane % 32` is set where the test holds, for the lanes with its own `lane / 32`.
    Ballot,
}

/// An operation on two pairs of `i16`s. All but the last work on each half alone, and wrap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PairOp {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `(a * b + 2^14) >> 15`.
    MulRounded,
    /// The sum of both products, in 32 bits.
    Dot,
}

/// One half, the first (0) or the second (1), of a permutation of two vectors laid end to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shuffle {
    /// A lane from each in turn.
    Zip(u8),
    /// The even lanes, then the odd ones.
    Unzip(u8),
}

impl Shuffle {
    /// Where a lane of the result comes from, counting through both operands of `lanes` each.
    pub fn source(self, lane: u32, lanes: u32) -> u32 {
        match self {
            Shuffle::Zip(half) => lane % 2 * lanes + (u32::from(half) * lanes + lane) / 2,
            Shuffle::Unzip(half) => 2 * lane + u32::from(half),
        }
    }
}

/// The transcendental functions, named and defined as in Rust or, for the last two, C.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum MathFn {
    Exp,
    Exp2,
    ExpM1,
    Ln,
    Log2,
    Log10,
    Ln1p,
    Pow,
    Cbrt,
    Hypot,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Atan2,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Erfc,
}

impl MathFn {
    /// The number of operands.
    pub fn arity(self) -> usize {
        if matches!(self, MathFn::Pow | MathFn::Hypot | MathFn::Atan2) { 2 } else { 1 }
    }
}

impl Op {
    /// Whether it must run even if its result is unused.
    pub fn has_effect(self) -> bool {
        matches!(
            self,
            Op::Store(_)
                | Op::AtomicMin(_)
                | Op::Atomic(..)
                | Op::Invoke(..)
                | Op::Prefetch(_)
                | Op::Exit
                | Op::Barrier
                | Op::Observe
        )
    }

    /// Whether its result depends on its operands alone, so that it may be shared and hoisted.
    pub fn is_pure(self) -> bool {
        match self {
            Op::Load(access) => matches!(access.memory, Memory::Input(_)) && !access.is_pinned,
            Op::Subgroup(Subgroup::Read | Subgroup::Ballot) | Op::Exchange(_) => false,
            _ => self != Op::Param && !self.has_effect(),
        }
    }

    /// Whether it can raise a fault of its own.
    pub fn can_fault(self) -> bool {
        matches!(self, Op::Read { .. } | Op::NonZero(_) | Op::InBounds(_))
    }

    /// Whether its first two operands may be swapped, on integers and `bool`.
    pub fn commutes(self) -> bool {
        use Op::*;
        matches!(
            self,
            Add | Mul | Min | Max | And | Or | Xor | Eq | Ne | MulAddHigh | MulAddLow | AddCarry | CarryOut
        )
    }

    /// The memory that it touches.
    pub fn access(self) -> Option<Access> {
        match self {
            Op::Load(access)
            | Op::Store(access)
            | Op::AtomicMin(access)
            | Op::Atomic(_, access)
            | Op::Invoke(_, access)
            | Op::Prefetch(access) => Some(access),
            _ => None,
        }
    }

    /// The first and last stage that may hold it.
    pub fn stages(self) -> (Stage, Stage) {
        use Op::*;
        match self {
            FromHalf | ToHalf | Surrogate | StrongMul | UpperBound => (Stage::Traced, Stage::Traced),
            Coord(_) => (Stage::Traced, Stage::Fused),
            Read { .. } => (Stage::Traced, Stage::Simplified),
            NonZero(_) | Counter => (Stage::Traced, Stage::Scheduled),
            Holds => (Stage::Simplified, Stage::Scheduled),
            InBounds(_) | After | Observe => (Stage::Fused, Stage::Scheduled),
            Position | Row | Column => (Stage::Fused, Stage::Fused),
            Argument(_) | Load(_) | Store(_) | Exit => (Stage::Fused, Stage::Legal),
            Atomic(..) | Prefetch(_) | Barrier | LocalId | GroupId | MulWords | MulReduce | MulAdd52(_)
            | Pairs(_) | Subgroup(_) | Exchange(_) => (Stage::Scheduled, Stage::Legal),
            DivWide | AtomicMin(_) | Call(_) | Returned(_) => (Stage::Total, Stage::Legal),
            MulSignedWords
            | Words(_)
            | HighWords
            | LookUp(_)
            | SumBytes
            | Join
            | ZipChunks(_)
            | Permute { .. }
            | Invoke(..) => (Stage::Legal, Stage::Legal),
            Splat | Iota(_) | Any | Lane(_) | Slice(_) | Shuffle(_) => (Stage::Legal, Stage::Legal),
            Rem | Modular(..) | Part(_) | Compose | Concat | IsNan | Math(_) => (Stage::Traced, Stage::Total),
            _ => (Stage::Traced, Stage::Legal),
        }
    }
}
