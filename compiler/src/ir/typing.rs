//! The typing rule of each operation, which the verifier and the reader of saved programs share.

use super::{Op, Type};

/// Whether an operation takes operands of these types, and gives a `ty`.
pub(crate) fn well_typed(op: Op, ty: Type, args: &[Type]) -> bool {
    use Op::*;
    let same = |count: usize| args.len() == count && args.iter().all(|&arg| arg == ty);
    let is_number = ty != Type::Bool;
    let is_unsigned = ty.is_int() && !ty.is_signed();
    let is_index = |index: Type| index == Type::U32 || index == Type::U64;
    let takes_records = matches!(
        op,
        Part(_) | Compose | Select | Read { .. } | After | Observe | Argument(_) | Load(_) | Store(_)
    );
    match op {
        _ if !takes_records && args.iter().chain([&ty]).any(|ty| ty.is_record()) => false,
        Part(k) => {
            matches!(args, [whole] if whole.is_record() && whole.part() == ty && k < whole.part_count())
        }
        Compose => ty.is_record() && args == vec![ty.part(); ty.part_count().into()],
        Param => false,
        Const(bits) => args.is_empty() && ty.bits() <= 64 && bits & !ty.mask() == 0,
        Add | Sub | Mul | Div | Rem | Min | Max => same(2) && is_number,
        Neg | Abs => same(1) && is_number,
        And | Or | Xor => same(2) && !ty.is_float(),
        Not => same(1) && !ty.is_float(),
        SumBytes => same(1) && ty == Type::U64,
        SwapBytes | ReverseBits | LookUp(_) => same(1) && ty.is_int(),
        Shl | Shr | Rotate => ty.is_int() && args == [ty, Type::U32],
        CountOnes | LeadingZeros | TrailingZeros => ty == Type::U32 && matches!(args, [Type::Int { .. }]),
        MulAddHigh | MulAddLow => same(4) && is_unsigned,
        AddCarry | CarryOut | SubBorrow | BorrowOut => same(3) && is_unsigned,
        Eq | Ne => ty == Type::Bool && matches!(args, [a, b] if a == b),
        Lt | Le => ty == Type::Bool && matches!(args, [a, b] if a == b && *a != Type::Bool),
        Select => args == [Type::Bool, ty, ty],
        Cast => args.len() == 1 && is_number,
        Bitcast => matches!(args, [from] if from.bits() == ty.bits() && from.is_float() != ty.is_float()),
        FloatWord(k) => k < 2 && ty == Type::U32 && args == [Type::F64],
        FloatFromWords => ty == Type::F64 && args == [Type::U32; 2],
        FromHalf => ty == Type::F32 && args == [Type::uint(16)],
        ToHalf => ty == Type::uint(16) && args == [Type::F32],
        Concat => ty.is_int() && args.len() == ty.words() && args.iter().all(|&arg| arg == Type::U64),
        AtMost(_) => same(1) && is_unsigned,
        Sqrt | Floor | Ceil | Trunc | RoundEven => same(1) && ty.is_float(),
        // A program is finished before it is verified.
        Surrogate | StrongMul | UpperBound => false,
        Fma => same(3) && ty.is_float(),
        Math(function) => same(function.arity()) && ty.is_float(),
        IsNan => ty == Type::Bool && matches!(args, [Type::F32 | Type::F64]),
        Coord(_) | Position | Row | Column => args.is_empty() && ty == Type::U64,
        Read { .. } => args.iter().all(|&arg| arg == Type::U64),
        NonZero(_) => same(2) && ty.is_int(),
        InBounds(_) | Counter => same(2) && ty == Type::U64,
        After => args.len() == 2 && args[0] == ty,
        Holds | Any => same(1) && ty == Type::Bool,
        Observe => args == [ty, Type::U32],
        Argument(_) | Barrier | Exit => args.is_empty(),
        Load(_) => matches!(args, &[index] | &[index, Type::Bool] if is_index(index)),
        Store(_) => {
            matches!(args, &[index, value] | &[index, value, Type::Bool] if is_index(index) && value == ty)
        }
        AtomicMin(_) | Atomic(..) => {
            ty.is_int()
                && ty.bits() == 32
                && matches!(args, &[index, value] if is_index(index) && value == ty)
        }
        Prefetch(_) => args == [Type::U64],
        Subgroup(super::Subgroup::Read) => same(2) && ty == Type::U32,
        Subgroup(super::Subgroup::Ballot) => ty == Type::U32 && args == [Type::Bool],
        LocalId | GroupId | Subgroup(_) => args.is_empty() && ty == Type::U32,
        Iota(_) => args.is_empty() && ty.is_int(),
        Shuffle(_) | ZipChunks(_) | Exchange(super::Exchange::LeftTotal(_)) => same(2) && is_number,
        Permute { .. } | Exchange(_) => same(1) && is_number,
        Join => same(args.len()) && is_number,
        Modular(op, prime) => same(op.arity()) && ty == prime.ty(),
        Call(_) => !args.is_empty(),
        Returned(k) => k > 0 && args.len() == 1,
        Invoke(..) => !args.is_empty() && args.iter().all(|&arg| arg == Type::U64),
        Pairs(_) => same(2) && ty == Type::U32,
        DivWide => same(3) && ty == Type::U64,
        MulWords | MulSignedWords => same(2) && ty == Type::U64,
        MulReduce => matches!(args.len(), 4 | 6 | 8 | 10) && same(args.len()) && ty == Type::U32,
        Words(k) => k < 2 && ty == Type::U64 && args == [Type::U32],
        HighWords => ty == Type::U32 && args == [Type::U64; 2],
        Carryless(half) => half < 2 && same(2) && ty == Type::U64,
        MulAdd52(half) => half < 2 && same(3) && ty == Type::U64,
        Splat | Lane(_) | Slice(_) => same(1),
    }
}
