//! How each value of a loop differs from one iteration, and so one lane, to the next.
//!
//! A value that steps evenly stays a scalar, its first lane, until something needs all its lanes.
//! That is what turns an index into a contiguous access.

use rustc_hash::FxHashMap;

use super::access::{Groups, Pattern};
use super::narrow::LaneTypes;
use super::{Context, Counted};
use crate::ir::{Block, Exchange, Inst, Loop, Memory, Op, Stmt, Value, eval};

/// The lanes of one value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Each is the one before plus this, wrapped to the type.
    Step(u64),
    /// They are unrelated.
    Varying,
}

impl Shape {
    /// The same in every lane.
    pub const UNIFORM: Shape = Shape::Step(0);

    fn join(self, other: Shape) -> Shape {
        if self == other { self } else { Shape::Varying }
    }
}

/// The shapes of the values of one loop. Those from outside it are uniform.
pub struct Shapes<'c> {
    pub context: &'c Context<'c>,
    /// The types that varying values are computed in.
    pub types: LaneTypes,
    /// The accesses that are made together.
    pub groups: Groups,
    shapes: FxHashMap<Value, Shape>,
    /// The counter, and a bound on it within the body.
    counter: Option<(Value, u64)>,
    is_settled: bool,
    is_legal: bool,
}

impl<'c> Shapes<'c> {
    /// The shapes of scalar code.
    pub fn uniform(context: &'c Context) -> Self {
        let (types, groups, shapes) = Default::default();
        Self { context, types, groups, shapes, counter: None, is_settled: false, is_legal: true }
    }

    /// The shapes of a loop's values, unless it touches memory in a way that lanes cannot.
    pub fn of(context: &'c Context, counted: &Counted) -> Option<Self> {
        let mut this = Self::uniform(context);
        this.counter = Some((counted.counter, context.bounds[counted.limit].saturating_sub(1)));
        this.shapes.insert(counted.counter, Shape::Step(1));
        // This ends, since each round but the last makes a loop's state or test varying, and none becomes
        // uniform again.
        while !this.is_settled {
            this.is_settled = true;
            this.block(counted.body, false);
        }
        this.types = LaneTypes::of(&this, counted.body);
        this.groups = Groups::of(&this, counted.body);
        this.is_legal.then_some(this)
    }

    /// Where the lanes of a load or a store are.
    pub fn pattern(&self, access: Value) -> Pattern<'_> {
        self.groups.pattern(self, access)
    }

    /// The shape of a value. An effect is varying.
    pub fn shape(&self, value: Value) -> Shape {
        self.shapes.get(&value).copied().unwrap_or(Shape::UNIFORM)
    }

    /// Whether a value must be held as a vector.
    pub fn is_varying(&self, value: Value) -> bool {
        self.shape(value) == Shape::Varying
    }

    /// A bound on the bits of every lane of a value.
    pub fn bound(&self, value: Value) -> u64 {
        self.counter
            .filter(|&(counter, _)| counter == value)
            .map_or(self.context.bounds[value], |(_, most)| most)
    }

    /// Finds the shapes of a block's values. `is_masked` if only some lanes may be running.
    fn block(&mut self, block: &Block, is_masked: bool) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => {
                    let inst = &self.context.func[*value];
                    self.is_legal &= self.can_access(inst, is_masked);
                    self.shapes
                        .insert(*value, self.step(inst, is_masked).map_or(Shape::Varying, Shape::Step));
                }
                Stmt::If(branch) => {
                    let diverges = self.is_varying(branch.test);
                    branch.arms.iter().for_each(|arm| self.block(arm, is_masked || diverges));
                    for (k, &output) in branch.outputs.iter().enumerate() {
                        let [yes, no] = branch.arms.each_ref().map(|arm| self.shape(arm.results[k]));
                        self.shapes.insert(output, if diverges { Shape::Varying } else { yes.join(no) });
                    }
                }
                Stmt::Loop(repeat) => self.repeat(repeat, is_masked),
            }
        }
    }

    fn repeat(&mut self, repeat: &Loop, is_masked: bool) {
        for (&state, &init) in repeat.state.iter().zip(&repeat.init) {
            let first = self.shape(init);
            self.shapes.entry(state).and_modify(|shape| *shape = shape.join(first)).or_insert(first);
        }
        let diverged = self.is_varying(repeat.head.results[0]);
        self.block(&repeat.head, is_masked || diverged);
        let diverges = self.is_varying(repeat.head.results[0]);
        self.is_settled &= diverges == diverged;
        self.block(&repeat.body, is_masked || diverges);
        for (k, &state) in repeat.state.iter().enumerate() {
            let next = if diverges { Shape::Varying } else { self.shape(repeat.body.results[k]) };
            let shape = self.shape(state).join(next);
            self.is_settled &= self.shapes.insert(state, shape) == Some(shape);
            self.shapes.insert(repeat.outputs[k], shape);
        }
    }

    /// Inputs may be loaded in any lane, running or not. Lanes share scratch space, so each must
    /// keep to elements of its own, unless there is one for all.
    fn can_access(&self, inst: &Inst, is_masked: bool) -> bool {
        let Some(access) = inst.op.access() else { return true };
        match (inst.op, access.memory, self.shape(inst.args[0])) {
            (Op::Load(_), Memory::Input(_), _) | (Op::Store(_), Memory::Output(_), _) => true,
            (Op::Load(_), Memory::Output(_), Shape::Step(0 | 1)) => !is_masked,
            (Op::Store(_), Memory::Private(_), Shape::UNIFORM) => {
                !is_masked && self.shape(inst.args[1]) == Shape::UNIFORM
            }
            (Op::Load(_) | Op::Store(_), Memory::Private(_), Shape::Step(_)) => !is_masked,
            (Op::AtomicMin(_), _, Shape::UNIFORM) | (Op::Prefetch(_), _, Shape::Step(_)) => true,
            _ => false,
        }
    }

    fn step(&self, inst: &Inst, is_masked: bool) -> Option<u64> {
        let (func, ty) = (self.context.func, inst.ty);
        let step = |k: usize| match self.shape(inst.args[k]) {
            Shape::Step(step) => Some(step),
            Shape::Varying => None,
        };
        if inst.op.has_effect() {
            return None;
        }
        if let Op::Exchange(how) = inst.op {
            return (how == Exchange::First).then_some(0);
        }
        if (0..inst.args.len()).all(|k| step(k) == Some(0)) {
            return Some(0);
        }
        let from = func.ty(inst.args[0]);
        match inst.op {
            _ if !ty.is_int() => None,
            Op::AtMost(_) => step(0),
            Op::Add | Op::Sub => eval(inst.op, ty, &[(ty, step(0)?), (ty, step(1)?)]),
            Op::Neg | Op::Not => eval(Op::Neg, ty, &[(ty, step(0)?)]),
            Op::Mul | Op::Shl => {
                eval(inst.op, ty, &[(ty, step(0)?), (func.ty(inst.args[1]), func.constant(inst.args[1])?)])
            }
            Op::Select if step(0) == Some(0) && step(1) == step(2) => step(1),
            Op::Cast if from.is_int() => {
                // Widening keeps the step only if no lane wraps. None does if one step from the greatest
                // value stays in range. Bounds hold only for running lanes, so this proves nothing under a
                // mask.
                let step = from.signed().int_value(step(0)?);
                let cannot_wrap = i128::from(self.bound(inst.args[0])) + step.abs() <= from.int_range().1;
                (ty.bits() <= from.bits() || (cannot_wrap && !is_masked)).then_some(step as u64 & ty.mask())
            }
            _ => None,
        }
    }
}
