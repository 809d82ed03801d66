//! An index as a sum, so that two indices can be seen to differ by a constant.

use smallvec::{SmallVec, smallvec};

use super::{Func, Op, Type, Value};

/// The most operations of an index that are taken apart.
const MOST_OPERATIONS: u32 = 64;
/// The greatest offset between neighbouring indices. An index with a greater constant is kept whole, as one
/// term.
const MOST_OFFSET: u64 = 1 << 12;

/// Values with their factors, in order. The arithmetic wraps.
pub type Terms = SmallVec<[(Value, u64); 4]>;

impl Func {
    /// An index as some terms plus a small constant.
    pub fn linear(&self, index: Value) -> (Terms, i64) {
        let (mut terms, mut constant, mut pending) = (Terms::new(), 0u64, vec![(index, 1u64)]);
        for visited in 0.. {
            let Some((value, factor)) = pending.pop() else { break };
            let inst = &self[value];
            let parts: &[u64] = match (inst.op, inst.args.get(1).and_then(|&arg| self.constant(arg))) {
                _ if visited >= MOST_OPERATIONS || inst.ty != Type::U64 => &[],
                (Op::Const(bits), _) => {
                    constant = constant.wrapping_add(bits.wrapping_mul(factor));
                    continue;
                }
                (Op::AtMost(_), _) => &[1],
                (Op::Add, _) => &[1, 1],
                (Op::Sub, _) => &[1, u64::MAX],
                (Op::Mul, Some(by)) => &[by],
                (Op::Shl, Some(amount @ ..64)) => &[1 << amount],
                _ => &[],
            };
            terms.extend(parts.is_empty().then_some((value, factor)));
            pending.extend(inst.args.iter().zip(parts).map(|(&arg, &by)| (arg, factor.wrapping_mul(by))));
        }
        terms.sort_unstable();
        if (constant as i64).unsigned_abs() <= MOST_OFFSET {
            (terms, constant as i64)
        } else {
            (smallvec![(index, 1)], 0)
        }
    }
}
