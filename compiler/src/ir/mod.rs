//! The scalar IR: typed SSA with structured control flow.
//!
//! One representation serves from tracing to emission. A user's closure, the element function
//! of a fused kernel and a scheduled, legalised kernel are all a [`Func`]; they differ in the
//! operations that they may hold, which [`Stage`] names and [`verify`] checks.
//!
//! Values live in one flat arena. Only blocks nest, and never deeper than a few times
//! [`MAX_NESTING`], so a walk may recurse over blocks but never over operands.

mod cost;
mod eval;
mod linear;
mod memory;
mod op;
mod print;
mod properties;
mod prune;
mod types;
mod typing;
mod verify;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use eval::eval;
pub use linear::Terms;
pub use memory::{Access, Memory};
pub use op::{CHUNK_BYTES, Combining, Exchange, LINE_BYTES, MathFn, Op, PairOp, Shuffle, Site, Subgroup};
pub use prune::prune;
pub use types::Type;
pub(crate) use typing::well_typed;
pub use verify::verify;

/// How deep `cond` and `while_loop` may nest in one closure.
pub const MAX_NESTING: usize = 100;

/// How many operations one closure may hold.
pub const MAX_OPERATIONS: usize = 1 << 20;

/// The result of an instruction, a parameter, or a state or output of a control statement.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Value(u32);
entity_impl!(Value, "v");

/// The definition of a [`Value`].
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inst {
    /// What is computed.
    pub op: Op,
    /// The type of each lane of the result.
    pub ty: Type,
    /// 1 for a scalar. Only the vectoriser makes anything else.
    pub lanes: u8,
    /// The operands.
    pub args: SmallVec<[Value; 4]>,
}

impl Inst {
    /// Whether it checks its operands. A read of a single value has none, and cannot fault.
    pub(crate) fn is_check(&self) -> bool {
        self.op.can_fault() && !self.args.is_empty()
    }

    /// Whether it is arithmetic on floats whose result may be inexact.
    pub fn rounds(&self) -> bool {
        use Op::*;
        self.ty.is_float() && matches!(self.op, Add | Sub | Mul | Div | Fma | Sqrt | Math(_))
    }
}

/// Statements in order, and the values that they hand to the enclosing construct.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Block {
    /// What runs.
    pub stmts: Vec<Stmt>,
    /// What comes out.
    pub results: Vec<Value>,
}

/// One step of a block.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stmt {
    /// Runs the instruction that defines this value.
    Let(Value),
    /// Runs one of two blocks.
    If(Box<If>),
    /// Runs a block repeatedly.
    Loop(Box<Loop>),
}

/// A two-way branch.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct If {
    /// A scalar `bool`.
    pub test: Value,
    /// The block for true, then the one for false.
    pub arms: [Block; 2],
    /// The results of the arm that ran.
    pub outputs: Vec<Value>,
}

/// A loop that tests before each step.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Loop {
    /// Whether it is sure to end, and whether its iterations are independent.
    pub kind: LoopKind,
    /// The first state.
    pub init: Vec<Value>,
    /// The current state, visible in `head` and `body`.
    pub state: Vec<Value>,
    /// Its one result says whether to go on. Its values are visible in `body`.
    pub head: Block,
    /// Its results are the next state.
    pub body: Block,
    /// The last state.
    pub outputs: Vec<Value>,
}

/// What is known of a [`Loop`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LoopKind {
    /// A `while_loop`. It may never end, so it runs only if needed, and stops at a fault.
    User,
    /// Written by the compiler. It ends whatever its inputs are.
    Bounded,
    /// A bounded loop whose one state counts up by one to a limit. No iteration reads what
    /// an earlier one writes, so they may run side by side. One may overwrite what an earlier one
    /// reads, if every load comes before every store.
    Independent,
    /// An independent loop that reads nothing that it writes, so an iteration may run twice.
    Repeatable,
    /// An independent loop from 0 to a constant power of two, which must become one vector.
    /// Only there can iterations [exchange](Op::Exchange) values, and all must do so together.
    Lanes,
}

impl LoopKind {
    /// Whether its iterations may run side by side.
    pub fn is_independent(self) -> bool {
        matches!(self, LoopKind::Independent | LoopKind::Repeatable | LoopKind::Lanes)
    }
}

/// How far a function has come through the pipeline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Stage {
    /// A closure, exactly as it was traced.
    Traced,
    /// A closure of a simplified graph.
    Simplified,
    /// Part of a fused kernel: reads of arrays have become checks and loads.
    Fused,
    /// A whole kernel, with its loops and stores.
    Scheduled,
    /// Faults have become ordinary data, and no operation is partial.
    Total,
    /// Every value fits a machine's registers, and every operation has an emitter's translation.
    /// What one kind of machine lacks beyond that is in [`crate::legalize::verify()`].
    Legal,
}

/// A function over scalars.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Func {
    /// Which operations it may hold.
    pub stage: Stage,
    /// Every value. Operands come before their users.
    pub insts: PrimaryMap<Value, Inst>,
    /// Its parameters.
    pub params: Vec<Value>,
    /// Its statements and results.
    pub body: Block,
    /// The size in bytes of each [`Memory::Private`] and [`Memory::Shared`].
    pub scratch: Vec<u32>,
    /// What its [`Op::Call`]s or [`Op::Invoke`]s name. A callee has none of its own.
    pub callees: Vec<Func>,
}

impl Func {
    /// The type of a value.
    pub fn ty(&self, value: Value) -> Type {
        self.insts[value].ty
    }

    /// The types of the results.
    pub fn result_types(&self) -> impl ExactSizeIterator<Item = Type> + '_ {
        self.body.results.iter().map(|&result| self.ty(result))
    }

    /// How often each value is an operand or a result.
    pub(crate) fn use_counts(&self) -> SecondaryMap<Value, u32> {
        let mut uses = SecondaryMap::<Value, u32>::new();
        self.body.results.iter().for_each(|&result| uses[result] += 1);
        self.body.walk(&mut |stmt| {
            let results = stmt.blocks().flat_map(|block| &block.results);
            stmt.operands(self).iter().chain(results).for_each(|&value| uses[value] += 1)
        });
        uses
    }

    /// For each output of a branch, the operands of the `select` that it equals: the test, and the result of
    /// each arm. They all come before the output in [`insts`](Self::insts).
    pub(crate) fn branches_as_selects(&self) -> SecondaryMap<Value, Option<[Value; 3]>> {
        let mut selects = SecondaryMap::new();
        self.body.walk(&mut |stmt| {
            if let Stmt::If(branch) = stmt {
                for (k, &output) in branch.outputs.iter().enumerate() {
                    selects[output] =
                        Some([branch.test, branch.arms[0].results[k], branch.arms[1].results[k]]);
                }
            }
        });
        selects
    }

    /// Whether it holds an [`Op::Coord`].
    pub(crate) fn has_coords(&self) -> bool {
        self.any(|inst| matches!(inst.op, Op::Coord(_)))
    }

    /// The bits of a value that is the same constant in every lane.
    pub fn constant(&self, value: Value) -> Option<u64> {
        let inst = &self.insts[value];
        match inst.op {
            Op::Const(bits) => Some(bits),
            Op::Splat => self.constant(inst.args[0]),
            _ => None,
        }
    }

    /// Whether a value of any type is a constant.
    pub fn is_constant(&self, value: Value) -> bool {
        match self[value].op {
            Op::Concat | Op::Compose => self[value].args.iter().all(|&part| self.is_constant(part)),
            _ => self.constant(value).is_some(),
        }
    }

    /// The value that is left once casts and [`Op::AtMost`] are stripped from this one.
    pub fn uncast(&self, mut value: Value) -> Value {
        while matches!(self[value].op, Op::Cast | Op::AtMost(_)) {
            value = self[value].args[0];
        }
        value
    }

    /// The most lanes that any value has.
    pub fn lanes(&self) -> u8 {
        self.insts.values().map(|inst| inst.lanes).max().unwrap_or(1)
    }

    /// This function, and then its callees.
    pub fn with_callees(&self) -> impl Iterator<Item = &Func> {
        std::iter::once(self).chain(&self.callees)
    }

    /// Whether any of its own instructions satisfies `test`.
    pub fn any(&self, test: impl FnMut(&Inst) -> bool) -> bool {
        self.insts.values().any(test)
    }
}

impl std::ops::Index<Value> for Func {
    type Output = Inst;

    fn index(&self, value: Value) -> &Inst {
        &self.insts[value]
    }
}

impl Stmt {
    /// The blocks directly inside.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Stmt::Let(_) => None,
            Stmt::If(branch) => Some([&branch.arms[0], &branch.arms[1]]),
            Stmt::Loop(repeat) => Some([&repeat.head, &repeat.body]),
        };
        blocks.into_iter().flatten()
    }

    /// The values that it defines for the statements after it.
    pub fn outputs(&self) -> &[Value] {
        match self {
            Stmt::Let(value) => std::slice::from_ref(value),
            Stmt::If(branch) => &branch.outputs,
            Stmt::Loop(repeat) => &repeat.outputs,
        }
    }

    /// Its own operands, without those of the blocks inside.
    pub fn operands<'a>(&'a self, func: &'a Func) -> &'a [Value] {
        match self {
            Stmt::Let(value) => &func[*value].args,
            Stmt::If(branch) => std::slice::from_ref(&branch.test),
            Stmt::Loop(repeat) => &repeat.init,
        }
    }

    /// Whether this is a `while_loop` or holds one.
    pub fn has_user_loop(&self) -> bool {
        matches!(self, Stmt::Loop(repeat) if repeat.kind == LoopKind::User)
            || self.blocks().any(Block::has_user_loop)
    }
}

impl Block {
    /// Calls `visit` on every statement, at any depth, in program order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        for stmt in &self.stmts {
            visit(stmt);
            stmt.blocks().for_each(|block| block.walk(visit));
        }
    }

    /// Whether it holds a `while_loop`.
    pub fn has_user_loop(&self) -> bool {
        self.stmts.iter().any(Stmt::has_user_loop)
    }

    /// Whether it holds a loop of any kind.
    pub fn has_loop(&self) -> bool {
        self.stmts.iter().any(|stmt| matches!(stmt, Stmt::Loop(_)) || stmt.blocks().any(Block::has_loop))
    }

    /// Whether this is a cold arm: it reports a fault, or gives the zeros and the flag that stand for a
    /// failed check.
    pub fn reports_fault(&self, func: &Func) -> bool {
        match (self.stmts.last(), &self.results[..]) {
            (Some(Stmt::Let(value)), _) => matches!(func[*value].op, Op::AtomicMin(_) | Op::Exit),
            (None, &[ref values @ .., flag]) if func.ty(flag) == Type::Bool && !values.is_empty() => {
                func.constant(flag) == Some(1) && values.iter().all(|&value| func.constant(value) == Some(0))
            }
            _ => false,
        }
    }

    /// How deep its control statements nest.
    pub fn nesting(&self) -> usize {
        self.stmts.iter().flat_map(Stmt::blocks).map(|block| 1 + block.nesting()).max().unwrap_or(0)
    }
}
