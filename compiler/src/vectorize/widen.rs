//! Builds the vector form of each instruction.

use smallvec::{SmallVec, smallvec};

use super::shape::{Shape, Shapes};
use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Access, Op, Type, Value};

/// Copies a loop's body for several iterations at once. With one lane, it copies scalar code.
pub struct Widener<'w, 'b, 'f> {
    /// Holds the vector of each varying value, and the first lane of every other.
    pub rewriter: &'w mut Rewriter<'b, 'f>,
    pub b: &'b Builder,
    pub shapes: &'w Shapes<'w>,
    pub lanes: u8,
    /// The lanes that are running, unless all are. Wherever there is an effect or a loop, one is.
    pub running: Option<Val<'b>>,
}

impl<'w, 'b, 'f> Widener<'w, 'b, 'f> {
    /// Starts with every lane running.
    pub fn new(rewriter: &'w mut Rewriter<'b, 'f>, shapes: &'w Shapes, lanes: u8) -> Self {
        Self { b: rewriter.builder, rewriter, shapes, lanes, running: None }
    }

    /// The lanes of `value`, cast to `ty`. A scalar stands for itself in every lane.
    fn operand(&self, value: Value, ty: Type) -> Val<'b> {
        let held = self.rewriter.val(value);
        let held = if held.ty() == ty { held } else { held.cast(ty) };
        match self.shapes.shape(value) {
            Shape::Step(step) => self.stepping(held, step),
            Shape::Varying => held,
        }
    }

    /// Every lane of `value`.
    pub fn vector(&self, value: Value) -> Val<'b> {
        self.operand(value, self.rewriter.func.ty(value)).splat(self.lanes)
    }

    fn stepping(&self, first: Val<'b>, step: u64) -> Val<'b> {
        match step & first.ty().mask() {
            0 => first,
            step => first + self.b.op_with_lanes(Op::Iota(step), first.ty(), self.lanes, &[]),
        }
    }

    /// Copies the instruction that defines `value`.
    pub fn inst(&mut self, value: Value) {
        let inst = &self.rewriter.func[value];
        let new = match (inst.op, self.shapes.is_varying(value)) {
            (Op::Load(access), false) => {
                self.b.load_in_place(access, inst.ty, 1, self.rewriter.val(inst.args[0]))
            }
            (_, false) => self.rewriter.copy(value),
            (Op::Load(access), true) => self.b.load_in_place(access, inst.ty, self.lanes, self.index(value)),
            (Op::Store(access), true) => return self.store(access, value),
            (Op::AtomicMin(_), true) => return self.lower(value),
            (_, true) => self.arithmetic(value),
        };
        self.rewriter.define(value, smallvec![new]);
    }

    fn arithmetic(&self, value: Value) -> Val<'b> {
        let (shapes, inst) = (self.shapes, &self.rewriter.func[value]);
        let ty = shapes.lanes.result_type(shapes, value);
        let operand = |(k, &arg)| self.operand(arg, shapes.lanes.operand_type(shapes, value, k));
        let args: SmallVec<[Val; 4]> = inst.args.iter().enumerate().map(operand).collect();
        let top = |bits: Val<'b>| bits >> (ty.bits() - 1);
        match (inst.op, &args[..]) {
            (Op::AtMost(_), &[x]) => x,
            (Op::Mul, &[x, y]) if ty.is_int() => {
                match (shapes.shape(inst.args[0]), shapes.shape(inst.args[1])) {
                    (Shape::Step(step), Shape::UNIFORM) => self.scaled(inst.args[0], step, y),
                    (Shape::UNIFORM, Shape::Step(step)) => self.scaled(inst.args[1], step, x),
                    _ => y
                        .constant()
                        .filter(|factor| factor.is_power_of_two())
                        .map_or_else(|| x * y, |k| x << k.ilog2()),
                }
            }
            // Vectors have no carry flag. What leaves the top bit follows from the top bits of the
            // operands and of the result.
            (Op::AddCarry, &[x, y, carry]) => x + y + carry,
            (Op::CarryOut, &[x, y, carry]) => top((x & y) | ((x | y) & !(x + y + carry))),
            (Op::SubBorrow, &[x, y, borrow]) => x - y - borrow,
            (Op::BorrowOut, &[x, y, borrow]) => top((!x & y) | (!(x ^ y) & (x - y - borrow))),
            (op, args) => self.b.op(op, ty, args),
        }
    }

    /// A value that steps evenly, times a scalar. The vector product usually leaves the loop.
    fn scaled(&self, value: Value, step: u64, factor: Val<'b>) -> Val<'b> {
        self.rewriter.val(value).cast(factor.ty()) * factor + self.stepping(factor.like(0), step) * factor
    }

    /// The index of an access: a scalar if its lanes are consecutive, else a vector.
    fn index(&self, access: Value) -> Val<'b> {
        let index = self.rewriter.func[access].args[0];
        let first = self.rewriter.val(index);
        match self.shapes.shape(index) {
            Shape::Step(1) => first,
            Shape::Step(_) => self.vector(index),
            Shape::Varying => {
                self.operand(index, self.shapes.lanes.operand_type(self.shapes, access, 0)).splat(self.lanes)
            }
        }
    }

    fn store(&self, access: Access, store: Value) {
        let (index, value) = (self.index(store), self.vector(self.rewriter.func[store].args[1]));
        let Some(running) = self.running else { return self.b.store(access, index, value) };
        for k in 0..self.lanes {
            self.b.when(part(running, k, 1), || {
                let index = if index.lanes() == 1 { index + u32::from(k) } else { part(index, k, 1) };
                self.b.store(access, index, part(value, k, 1));
            });
        }
    }

    /// [`Op::AtomicMin`], once, with the least of the running lanes.
    fn lower(&self, effect: Value) {
        let inst = &self.rewriter.func[effect];
        let keys = self.vector(inst.args[1]);
        let mut least = self.running.map_or(keys, |running| running.select(keys, u32::MAX));
        while least.lanes() > 1 {
            let half = least.lanes() / 2;
            least = part(least, 0, half).min(part(least, half, half));
        }
        self.b.op(inst.op, inst.ty, &[self.rewriter.val(inst.args[0]), least]);
    }
}

/// `count` lanes of `vector`, from `first` on.
fn part(vector: Val, first: u8, count: u8) -> Val {
    let op = if count == 1 { Op::Lane(first) } else { Op::Slice(first) };
    if vector.lanes() == 1 { vector } else { vector.builder.op_with_lanes(op, vector.ty(), count, &[vector]) }
}

/// Whether any lane of `mask` is true.
pub fn any(mask: Val) -> Val {
    if mask.lanes() == 1 { mask } else { mask.builder.op_with_lanes(Op::Any, Type::Bool, 1, &[mask]) }
}
