//! The narrowest lanes in which each varying integer can be computed. Half the width is half the
//! registers, and vector units are poor at 64-bit arithmetic, which is what indices are.
//!
//! The low bits of a sum or a product depend only on those of its operands, so the width that its
//! users need is enough. Comparisons and indices need only as much as their bounds say.

use rustc_hash::FxHashMap;

use super::shape::Shapes;
use crate::ir::{Block, Op, Stmt, Type, Value};

/// The types that the varying values of a loop are computed in.
#[derive(Default)]
pub struct LaneTypes {
    /// How many of a value's low bits are used. Unused values are absent.
    needed: FxHashMap<Value, u32>,
}

impl LaneTypes {
    /// Works back from the effects of `body`.
    pub fn of(shapes: &Shapes, body: &Block) -> Self {
        let mut this = Self::default();
        this.stmts(shapes, body);
        this
    }

    fn need(&mut self, value: Value, ty: Type) {
        let bits = self.needed.entry(value).or_default();
        *bits = ty.bits().max(*bits);
    }

    fn stmts(&mut self, shapes: &Shapes, block: &Block) {
        let func = shapes.context.func;
        for stmt in block.stmts.iter().rev() {
            // What a head defines, its body may use.
            let blocks: Vec<&Block> = stmt.blocks().collect();
            for inner in blocks.into_iter().rev() {
                inner.results.iter().for_each(|&result| self.need(result, func.ty(result)));
                self.stmts(shapes, inner);
            }
            for (k, &operand) in stmt.operands(func).iter().enumerate() {
                let ty = match stmt {
                    Stmt::Let(value) => self.operand_type(shapes, *value, k),
                    _ => func.ty(operand),
                };
                self.need(operand, ty);
            }
        }
    }

    /// Whether anything in the loop uses `value`.
    pub fn is_used(&self, value: Value) -> bool {
        self.needed.contains_key(&value)
    }

    /// The type in which a varying value is held.
    pub fn result_type(&self, shapes: &Shapes, value: Value) -> Type {
        use Op::*;
        let (func, inst) = (shapes.context.func, &shapes.context.func[value]);
        let fewest = || inst.ty.with_bits(inst.ty.bits().min(self.needed.get(&value).copied().unwrap_or(64)));
        match inst.op {
            _ if !inst.ty.is_int() => inst.ty,
            Add | Sub | Mul | Neg | Not | And | Or | Xor | Select | AtMost(_) => fewest(),
            Cast if !func.ty(inst.args[0]).is_float() => fewest(),
            Min | Max => ordered(shapes, &inst.args),
            _ => inst.ty,
        }
    }

    /// The type in which the instruction that defines `value` takes its operand `k`.
    pub fn operand_type(&self, shapes: &Shapes, value: Value, k: usize) -> Type {
        let (func, inst) = (shapes.context.func, &shapes.context.func[value]);
        let (own, result) = (func.ty(inst.args[k]), self.result_type(shapes, value));
        match inst.op {
            _ if !own.is_int() => own,
            Op::Eq | Op::Ne | Op::Lt | Op::Le => ordered(shapes, &inst.args),
            Op::Load(_) | Op::Store(_) if k == 0 && shapes.bound(inst.args[0]) <= SMALL => Type::U32,
            Op::Cast if result.is_int() && result.bits() < own.bits() => result,
            Op::Cast => own,
            _ if own == inst.ty => result,
            _ => own,
        }
    }
}

const SMALL: u64 = i32::MAX as u64;

/// The cheapest type that orders these integers as their own does. Signed ones compare faster.
fn ordered(shapes: &Shapes, operands: &[Value]) -> Type {
    let (ty, most) =
        (shapes.context.func.ty(operands[0]), shapes.bound(operands[0]).max(shapes.bound(operands[1])));
    match most {
        ..=SMALL if ty.bits() == 64 => Type::I32,
        _ if most <= ty.mask() >> 1 => ty.signed(),
        _ => ty,
    }
}
