//! Builds the vector form of each instruction, from the shapes and the lane types that the analyses found.
//!
//! `memory` and `control` add the methods for accesses and for control flow.

use smallvec::{SmallVec, smallvec};

use super::expand::Expander;
use super::memory::Fields;
use super::shape::{Shape, Shapes};
use super::shuffle::exchange;
use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Op, Type, Value};

/// Copies a loop's body for several iterations at once. With one lane, it copies scalar code.
pub struct Widener<'w, 'b, 'f> {
    /// Holds the vector of each varying value, and the first lane of every other.
    pub rewriter: &'w mut Rewriter<'b, 'f>,
    pub b: &'b Builder,
    pub shapes: &'w Shapes<'w>,
    pub lanes: u8,
    /// The mask of the running lanes, or `None` if all are. Wherever there is an effect or a loop, at least
    /// one lane is running.
    pub running: Option<Val<'b>>,
    /// How many lanes are within the loop's range, or `None` if all are. It is at least 1.
    pub present: Option<Val<'b>>,
    /// Whether a divergent branch or loop may have switched some of those lanes off.
    pub is_divergent: bool,
    pub fields: Fields<'b>,
}

impl<'w, 'b, 'f> Widener<'w, 'b, 'f> {
    /// Starts with every lane running.
    pub fn new(rewriter: &'w mut Rewriter<'b, 'f>, shapes: &'w Shapes, lanes: u8) -> Self {
        Self {
            b: rewriter.builder,
            rewriter,
            shapes,
            lanes,
            running: None,
            present: None,
            is_divergent: false,
            fields: Fields::default(),
        }
    }

    /// Runs only the first `count` lanes.
    pub fn keep_to_first(&mut self, count: Val<'b>) {
        self.present = Some(count.cast(Type::U64));
        self.running = Some(self.first_lanes(count, Type::sint(8 * self.mask_bytes())));
    }

    /// The size of the lanes that fill one register.
    fn mask_bytes(&self) -> u32 {
        (self.shapes.context.isa.vector_bytes() / u32::from(self.lanes)).clamp(1, 8)
    }

    /// The mask of the first `count` lanes, which is at most all, laid out to suit lanes of `ty`.
    pub fn first_lanes(&self, count: Val<'b>, ty: Type) -> Val<'b> {
        let ty = Type::sint(8 * ty.bytes());
        self.stepping(self.b.int(ty, 0), 1).lt(count.cast(ty))
    }

    fn expander(&self) -> Expander {
        Expander(self.shapes.context.isa)
    }

    /// The lanes of `value`, cast to `ty`. A scalar stands for itself in every lane.
    pub fn operand(&self, value: Value, ty: Type) -> Val<'b> {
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
            (Op::Exchange(how), _) => {
                let fill = inst.args.get(1).map(|&fill| self.rewriter.val(fill));
                exchange(how, self.vector(inst.args[0]), fill)
            }
            (Op::Load(access), false) => {
                self.b.load_in_place(access, inst.ty, 1, self.rewriter.val(inst.args[0]))
            }
            (op, false) if inst.args.is_empty() || op.has_effect() => self.rewriter.copy(value),
            (op, false) => {
                self.expander().apply(op, inst.ty, &self.rewriter.flatten::<SmallVec<[Val; 4]>>(&inst.args))
            }
            (Op::Load(access), true) => self.load(access, value),
            (Op::Store(access), true) => return self.store(access, value),
            (Op::Prefetch(access), true) => return self.prefetch(access, value),
            (Op::AtomicMin(_), true) => return self.atomic_min(value),
            (_, true) => self.arithmetic(value),
        };
        self.rewriter.define(value, smallvec![new]);
    }

    fn arithmetic(&self, value: Value) -> Val<'b> {
        let (shapes, inst) = (self.shapes, &self.rewriter.func[value]);
        let ty = shapes.types.result_type(shapes, value);
        let operand = |(k, &arg)| self.operand(arg, shapes.types.operand_type(shapes, value, k));
        let args: SmallVec<[Val; 4]> = inst.args.iter().enumerate().map(operand).collect();
        match (inst.op, &args[..]) {
            (Op::AtMost(_), &[x]) => x,
            (Op::Mul, &[x, y]) if ty.is_int() => {
                match (shapes.shape(inst.args[0]), shapes.shape(inst.args[1])) {
                    (Shape::Step(step), Shape::UNIFORM) => self.scaled(inst.args[0], step, y),
                    (Shape::UNIFORM, Shape::Step(step)) => self.scaled(inst.args[1], step, x),
                    _ => self.expander().times(x, y),
                }
            }
            (op, args) => self.expander().apply(op, ty, args),
        }
    }

    /// A value that steps evenly, times a scalar. The vector product usually leaves the loop.
    fn scaled(&self, value: Value, step: u64, factor: Val<'b>) -> Val<'b> {
        let steps = self.expander().times(self.stepping(factor.like(0), step), factor);
        self.rewriter.val(value).cast(factor.ty()) * factor + steps
    }

    /// [`Op::AtomicMin`], once, with the least of the running lanes.
    fn atomic_min(&self, effect: Value) {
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
pub fn part(vector: Val, first: u8, count: u8) -> Val {
    let op = if count == 1 { Op::Lane(first) } else { Op::Slice(first) };
    if vector.lanes() == 1 { vector } else { vector.builder.op_with_lanes(op, vector.ty(), count, &[vector]) }
}

/// Whether any lane of `mask` is true.
pub fn any(mask: Val) -> Val {
    if mask.lanes() == 1 { mask } else { mask.builder.op_with_lanes(Op::Any, Type::Bool, 1, &[mask]) }
}
