//! Builds functions of the scalar IR.
//!
//! Every pass rebuilds its function through a [`Builder`], which does algebraic simplification, CSE and
//! loop-invariant code motion on each instruction as it is added. So no pass has to tidy up after itself.
//! Only a traced closure is recorded verbatim, because the interpreter must see what the user wrote.

mod control;
mod range;
mod rewrite;
mod simplify;
mod val;

use std::cell::RefCell;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

pub use range::bounds;
pub use rewrite::{Parts, Rewriter, inline, rewrite, rewrite_parts};
pub use val::{Operand, Val, choose};

use crate::ir::{Access, Block, Func, Inst, Memory, Op, Stage, Stmt, Type, Value, prune};
use control::Construct;

/// A function under construction. It is shared, so that [`Val`] can have operators.
pub struct Builder {
    stage: Stage,
    state: RefCell<State>,
}

struct State {
    insts: PrimaryMap<Value, Inst>,
    info: SecondaryMap<Value, ValueInfo>,
    params: Vec<Value>,
    scratch: Vec<u32>,
    callees: Vec<Func>,
    /// The blocks that are open, outermost first.
    open_blocks: Vec<OpenBlock>,
    blocks_opened: u32,
    /// The latest value of each pure instruction, for CSE. Its block may have been closed since.
    known: FxHashMap<Inst, Value>,
}

struct OpenBlock {
    id: u32,
    construct: Construct,
    stmts: Vec<Stmt>,
}

#[derive(Clone, Copy, Default)]
struct ValueInfo {
    /// The place in `open_blocks` of the block that defines it.
    depth: u32,
    /// The `id` of that block. Once another block has that place, the value is out of scope.
    block: u32,
    /// Whether it may carry a fault, which no simplification may lose.
    tainted: bool,
    /// A bound on its bits, read as an unsigned number.
    at_most: u64,
}

impl Builder {
    /// An empty function of this stage.
    pub fn new(stage: Stage) -> Self {
        let state = State {
            insts: PrimaryMap::new(),
            info: SecondaryMap::new(),
            params: Vec::new(),
            scratch: Vec::new(),
            callees: Vec::new(),
            open_blocks: vec![OpenBlock { id: 0, construct: Construct::Function, stmts: Vec::new() }],
            blocks_opened: 1,
            known: FxHashMap::default(),
        };
        Self { stage, state: RefCell::new(state) }
    }

    /// The function that returns `results`, without its dead code. The builder must not be used afterwards.
    pub fn finish(&self, results: &[Val]) -> Func {
        let mut state = self.state.borrow_mut();
        let stmts = std::mem::take(&mut state.open_blocks[0].stmts);
        let func = Func {
            stage: self.stage,
            insts: std::mem::take(&mut state.insts),
            params: std::mem::take(&mut state.params),
            body: Block { stmts, results: values(results) },
            scratch: std::mem::take(&mut state.scratch),
            callees: std::mem::take(&mut state.callees),
        };
        if self.stage == Stage::Traced { func } else { prune(&func) }
    }

    /// The number of values so far.
    pub fn size(&self) -> usize {
        self.state.borrow().insts.len()
    }

    /// A handle to a value of this function.
    pub fn val(&self, value: Value) -> Val<'_> {
        Val { builder: self, value }
    }

    /// Adds a parameter.
    pub fn param(&self, ty: Type) -> Val<'_> {
        let mut state = self.state.borrow_mut();
        let value = state.placeholder(ty, 1, false);
        state.params.push(value);
        self.val(value)
    }

    /// Reserves scratch space for `count` elements; `space` is `Memory::Private` or `Memory::Shared`.
    pub fn scratch(&self, space: fn(u32) -> Memory, ty: Type, count: u32) -> Access {
        let scratch = &mut self.state.borrow_mut().scratch;
        let access = Access::of(space(scratch.len() as u32), ty);
        scratch.push(count * u32::from(access.stride));
        access
    }

    /// Reserves the scratch space of a function that is to be inlined, and gives the new number of its first
    /// memory.
    pub fn adopt_scratch(&self, func: &Func) -> u32 {
        let scratch = &mut self.state.borrow_mut().scratch;
        scratch.extend(&func.scratch);
        (scratch.len() - func.scratch.len()) as u32
    }

    /// Reserves private space whose elements lie side by side, as in a vector. It is for CPUs only.
    pub fn packed_scratch(&self, ty: Type, count: u32) -> Access {
        Access { stride: ty.bytes() as u16, ..self.scratch(Memory::Private, ty, count) }
    }

    /// The constant with these bits, cut to a type of at most 64 bits.
    pub fn bits(&self, ty: Type, bits: u64) -> Val<'_> {
        self.op(Op::Const(bits & ty.mask()), ty, &[])
    }

    /// The constant `value`, wrapped to an integer type or rounded to a float. A record has it
    /// in its first part, and zeros in the others.
    pub fn int(&self, ty: Type, value: i128) -> Val<'_> {
        match ty {
            Type::F32 | Type::F64 => self.float(ty, value as f64),
            Type::Record { count, .. } => self.compose(&Vec::from_iter(
                (0..count).map(|k| self.int(ty.part(), if k == 0 { value } else { 0 })),
            )),
            _ => self.words(ty, |k| (value >> (64 * k).min(127)) as u64),
        }
    }

    /// The constant whose 64-bit words, least significant first, are `word(0)`, `word(1)`...
    pub fn words(&self, ty: Type, word: impl Fn(usize) -> u64) -> Val<'_> {
        if ty.is_record() {
            let limbs: Vec<u64> =
                (0..ty.bits() as usize / 32).map(|k| word(k / 2) >> (32 * (k % 2)) & 0xffff_ffff).collect();
            let part = |limbs: &[u64]| {
                self.plain_words(ty.part(), |k| {
                    limbs[2 * k] | limbs.get(2 * k + 1).map_or(0, |high| high << 32)
                })
            };
            return self.compose(&Vec::from_iter(limbs.chunks(ty.part().bits() as usize / 32).map(part)));
        }
        self.plain_words(ty, word)
    }

    fn plain_words(&self, ty: Type, word: impl Fn(usize) -> u64) -> Val<'_> {
        if ty.bits() <= 64 {
            return self.bits(ty, word(0));
        }
        let words: Vec<Val> = (0..ty.words()).map(|k| self.bits(Type::U64, word(k))).collect();
        self.op(Op::Concat, ty, &words)
    }

    /// The record with these parts.
    pub fn compose<'b>(&'b self, parts: &[Val<'b>]) -> Val<'b> {
        self.op(Op::Compose, Type::record(parts[0].ty(), parts.len()), parts)
    }

    /// The float nearest to `value`.
    pub fn float(&self, ty: Type, value: f64) -> Val<'_> {
        self.bits(ty, ty.float_bits(value))
    }

    /// The constant `true` or `false`.
    pub fn bool(&self, value: bool) -> Val<'_> {
        self.bits(Type::Bool, value.into())
    }

    /// Loads an element of type `ty`.
    pub fn load<'b>(&'b self, access: Access, ty: Type, index: Val<'b>) -> Val<'b> {
        self.op(Op::Load(access), ty, &[index])
    }

    /// Loads `lanes` elements without hoisting the load. Those after the first may be in bounds only under
    /// the tests that lead here.
    pub fn load_in_place<'b>(&'b self, access: Access, ty: Type, lanes: u8, index: Val<'b>) -> Val<'b> {
        let inst = Inst { op: Op::Load(access), ty, lanes, args: [index.value].into_iter().collect() };
        self.val(self.state.borrow_mut().push(inst, false))
    }

    /// Loads consecutive elements, in the lanes of `mask` alone.
    pub fn load_masked<'b>(&'b self, access: Access, ty: Type, index: Val<'b>, mask: Val<'b>) -> Val<'b> {
        let inst =
            Inst { op: Op::Load(access), ty, lanes: mask.lanes(), args: values(&[index, mask]).into() };
        self.val(self.state.borrow_mut().push(inst, false))
    }

    /// Stores an element.
    pub fn store<'b>(&'b self, access: Access, index: Val<'b>, value: Val<'b>) {
        self.op(Op::Store(access), value.ty(), &[index, value]);
    }

    /// Asks for the cache line of an element, which need not exist.
    pub fn prefetch<'b>(&'b self, access: Access, index: Val<'b>) {
        self.op(Op::Prefetch(access), Type::uint(8), &[index]);
    }

    /// The results of a callee, which have these types.
    pub fn call<'b>(&'b self, callee: u16, results: &[Type], args: &[Val<'b>]) -> Vec<Val<'b>> {
        let call = self.op(Op::Call(callee), results[0], args);
        let later = (1..).zip(&results[1..]).map(|(k, &ty)| self.op(Op::Returned(k), ty, &[call]));
        std::iter::once(call).chain(later).collect()
    }

    /// [`Op::Barrier`].
    pub fn barrier(&self) {
        self.op(Op::Barrier, Type::Bool, &[]);
    }

    /// Applies an operation, lane by lane. Scalar operands are broadcast to the lanes of the others.
    pub fn op<'b>(&'b self, op: Op, ty: Type, args: &[Val<'b>]) -> Val<'b> {
        if self.stage > Stage::Traced
            && let Some(simpler) = simplify::simplify(self, op, ty, args)
        {
            return simpler;
        }
        self.op_with_lanes(op, ty, args.iter().map(|arg| arg.lanes()).max().unwrap_or(1), args)
    }

    /// Applies an operation whose result has `lanes` lanes, without simplifying it.
    pub fn op_with_lanes<'b>(&'b self, op: Op, ty: Type, lanes: u8, args: &[Val<'b>]) -> Val<'b> {
        let splat =
            |(k, arg): (usize, &Val)| if op.takes_scalar(k) { arg.value } else { arg.splat(lanes).value };
        let inst = Inst { op, ty, lanes, args: args.iter().enumerate().map(splat).collect() };
        let is_movable = self.stage > Stage::Traced && op.is_pure();
        self.val(self.state.borrow_mut().push(inst, is_movable))
    }
}

impl State {
    fn is_visible(&self, value: Value) -> bool {
        let info = self.info[value];
        self.open_blocks.get(info.depth as usize).is_some_and(|block| block.id == info.block)
    }

    fn is_natural(&self, value: Value) -> bool {
        let ty = self.insts[value].ty;
        !ty.is_float() && ty.bits() <= 64 && self.info[value].at_most <= ty.int_range().1 as u64
    }

    fn push(&mut self, inst: Inst, is_movable: bool) -> Value {
        let mut depth = self.open_blocks.len() - 1;
        if is_movable {
            if let Some(&equal) = self.known.get(&inst).filter(|&&equal| self.is_visible(equal)) {
                return equal;
            }
            depth = self.outermost_place(&inst);
            self.known.insert(inst.clone(), self.insts.next_key());
        }
        let inherits = !matches!(inst.op, Op::Holds | Op::Observe);
        let info = ValueInfo {
            depth: depth as u32,
            block: self.open_blocks[depth].id,
            tainted: inst.op.can_fault() || (inherits && inst.args.iter().any(|&arg| self.info[arg].tainted)),
            at_most: range::at_most(self, &inst),
        };
        let value = self.insts.push(inst);
        self.info[value] = info;
        self.open_blocks[depth].stmts.push(Stmt::Let(value));
        value
    }

    /// The depth at which a pure instruction goes: just outside the outermost loop that defines none of its
    /// operands. It leaves a branch only on its way out of a loop, since a branch is there to skip work. An
    /// instruction with no operands goes to the top of the function.
    fn outermost_place(&self, inst: &Inst) -> usize {
        let Some(deepest) = inst.args.iter().map(|&arg| self.info[arg].depth as usize).max() else {
            return 0;
        };
        let first_loop = self.open_blocks[deepest + 1..].iter().position(|block| block.construct.is_loop());
        first_loop.map_or(self.open_blocks.len() - 1, |offset| deepest + offset)
    }

    /// A new [`Op::Param`] in the innermost block: a parameter, a state of a loop, or an output of a
    /// statement.
    fn placeholder(&mut self, ty: Type, lanes: u8, tainted: bool) -> Value {
        let value = self.insts.push(Inst { op: Op::Param, ty, lanes, args: Default::default() });
        let depth = self.open_blocks.len() - 1;
        self.info[value] =
            ValueInfo { depth: depth as u32, block: self.open_blocks[depth].id, tainted, at_most: ty.mask() };
        value
    }
}

fn values(vals: &[Val]) -> Vec<Value> {
    vals.iter().map(|val| val.value).collect()
}
