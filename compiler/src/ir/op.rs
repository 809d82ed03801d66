//! The operations of the scalar IR, with their meaning. `properties` and `typing` have the rules that go with
//! them.
//!
//! An operation that is "not legal" must be gone by [`Stage::Legal`](super::Stage::Legal). "Once legal" says
//! what holds of its operands from that stage on.

use serde::{Deserialize, Serialize};

use super::Access;
use crate::field::{Modular, Prime};

/// Numbers the lines of user code that one function can blame for a fault. The lines themselves
/// are kept beside the function, so that they stay out of cache keys.
pub type Site = u32;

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

    /// `(high, low, d)`: a 128-bit number divided by a `u64`. Since it may be hoisted, `high < d` must hold
    /// whichever branches are taken. Only from AVX2 on.
    DivWide,
    /// The product of the low 32 bits of two `u64`s.
    MulWords,
    /// The product of the low 32 bits of two `u64`s, taken as signed. Only in vectors, from AVX2 on.
    MulSignedWords,
    /// `(p, 1 / p, a, b, …)`: Montgomery's reduction of a sum of products. The result is a `u32` that, read
    /// as signed, is congruent to `(a·b + …) / 2^32` modulo `p` and less than `p` in magnitude. The factors
    /// of a single product are signed and at most `p` in magnitude. Those of two to four products are from 0
    /// to `p - 1`. Only from AVX2 on.
    MulReduce,
    /// The even (0) or the odd (1) lanes of some `u32`s, in the low halves of half as many `u64`s.
    Words(u8),
    /// The `u32`s whose even and odd lanes are the high halves of two vectors of `u64`s.
    HighWords,
    /// `(a, b, c)`: `c` plus the low (0) or high (1) 52 bits of the product of the low 52 of `a` and `b`.
    MulAdd52(u8),
    /// A lookup in a table of sixteen 4-bit entries, for each byte. Every byte must be below 16. Only in
    /// vectors.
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
    /// `(call)`: a result of that call other than the first.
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
    /// `a * b`, but 0 wherever `a` is 0, even if `b` is infinite or NaN. Only while a derivative is being
    /// built.
    StrongMul,
    /// Any `u64` that is at least its operand. It sizes a tape, and lets all the members of a batch share one
    /// size. Only while a derivative is being built, and as the whole closure of a map of a single value.
    UpperBound,

    /// The index along one axis of the element being computed. In a kernel, the axis is one of its own.
    Coord(u8),
    /// The element at some coordinates of one of the arrays that a closure reads.
    Read {
        /// Which array.
        slot: u32,
        /// The line to blame if the coordinates are out of bounds.
        site: Site,
    },
    /// `(divisor, dividend)`: the divisor, with a fault if it is zero.
    NonZero(Site),
    /// `(index, extent)`: the index, or 0 with a fault if it is not less than the extent.
    InBounds(Site),
    /// `(counter, limit)`: the counter, in the body of a loop whose test is that it is below the limit.
    Counter,
    /// `(value, other)`: the value, which also takes on any fault of `other`. That fault wins over its own.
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
    /// The row-major position among the kernel's inner axes.
    Column,
    /// A value from the host, at this 32-bit word of the kernel's arguments.
    Argument(u32),

    /// `(index)`. With more lanes than its index, it loads from consecutive indices.
    /// A mask may follow: lanes where it is false touch no memory, and are 0.
    Load(Access),
    /// `(index, value)`. Lanes and masks as for [`Op::Load`].
    Store(Access),
    /// `(index, value)`: an atomic minimum of `u32`s, in the [record of a fault](crate::status).
    AtomicMin(Access),
    /// `(index, value)`: combines a 32-bit integer with the one in memory, atomically. On a GPU it gives the old
    /// one, and makes the loads and stores of its memory atomic too.
    Atomic(Combining, Access),
    /// `(index)`: prefetches an address, which need not be valid. Only from AVX2 on.
    Prefetch(Access),
    /// Ends the kernel at once. Only on a CPU, and outside its vectors and callees.
    Exit,
    /// Waits for the whole workgroup, and makes its shared stores visible.
    Barrier,
    /// The invocation's number within its workgroup, a `u32`.
    LocalId,
    /// The workgroup's number within its launch, a `u32`.
    GroupId,
    /// A query of the invocation's subgroup, a `u32`. Only on a GPU that has subgroups.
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

/// The size of a *chunk*: a part of a vector within which every vector unit can move lanes freely.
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

/// What an invocation can learn of its subgroup. All the lanes with the same `lane / 32` must run a `Read` or
/// a `Ballot` together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Subgroup {
    /// The most invocations in a subgroup. Any subgroup may have fewer.
    Size,
    /// The number of subgroups in the workgroup.
    Count,
    /// The number of the invocation's subgroup.
    Id,
    /// The invocation's number within its subgroup.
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
