//! What passes may assume of each operation: its effects, whether it may move, and the stages that hold it.

use super::{Access, Memory, Op, Stage, Subgroup};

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

    /// Whether operand `k` of a vector operation may have fewer lanes than the result.
    pub(crate) fn takes_scalar(self, k: usize) -> bool {
        use Op::*;
        matches!(
            (self, k),
            (Load(_) | Store(_) | Splat, 0)
                | (Shl | Shr | Rotate, 1)
                | (Join | Call(_) | Words(_) | HighWords, _)
        )
    }
}
