//! Estimates the register pressure of a loop, by a liveness analysis of its varying values. `cost` unrolls
//! only as far as those fit the registers.

use rustc_hash::FxHashSet;

use super::access::Network;
use super::shape::{Shape, Shapes};
use crate::ir::{Block, Op, Stmt, Type, Value};

/// The bytes that one lane of a body takes in registers.
pub struct Usage<'s> {
    shapes: &'s Shapes<'s>,
    pub narrowest: u32,
    pub widest: u32,
    /// The most that its vectors take at once.
    pub most_live: u32,
    /// The fewest lanes with which all its strided accesses move whole vectors.
    pub least_lanes: u32,
    /// The widest limb that it passes to a callee in vectors, if it has any.
    pub called: Option<u32>,
    /// The most vectors that are live at once.
    most_vectors: usize,
    /// The scalars that are splatted. Each may take a register for the whole loop.
    splats: FxHashSet<Value>,
    live: FxHashSet<Value>,
    live_bytes: u32,
}

impl<'s> Usage<'s> {
    pub fn of(shapes: &'s Shapes, body: &Block) -> Self {
        let groups = &shapes.groups.all;
        let squares = groups.iter().filter(|group| group.network == Network::Transpose);
        let (splats, live) = Default::default();
        let mut this = Self {
            shapes,
            narrowest: 8,
            widest: 1,
            most_live: 0,
            least_lanes: squares.map(|group| group.width).max().unwrap_or(1),
            called: None,
            most_vectors: 0,
            splats,
            live,
            live_bytes: 0,
        };
        this.stmts(body);
        // All the fields of a group are in registers at once, and so are the vectors that they are shuffled
        // from.
        let strided = groups.iter().filter(|group| !group.is_record);
        let bytes = strided.map(|group| 2 * group.width * shapes.context.func.ty(group.members[0].0).bytes());
        this.most_live += bytes.max().unwrap_or(0);
        this.narrowest = this.narrowest.min(this.widest);
        this
    }

    /// About the most bytes that its vectors take on the stack. Each takes whole registers.
    pub fn spilled(&self, lanes: u8) -> u64 {
        let registers = |count: usize| count as u64 * u64::from(self.shapes.context.isa.vector_bytes());
        (u64::from(self.most_live) * u64::from(lanes)).max(registers(self.most_vectors))
            + registers(self.splats.len())
    }

    fn bytes(&self, value: Value) -> u32 {
        self.shapes.types.result_type(self.shapes, value).bytes()
    }

    fn uses(&mut self, values: &[Value]) {
        for &value in values {
            if self.shapes.is_varying(value) && self.live.insert(value) {
                self.live_bytes += self.bytes(value);
            }
        }
        self.most_live = self.most_live.max(self.live_bytes);
        self.most_vectors = self.most_vectors.max(self.live.len());
    }

    fn defines(&mut self, values: &[Value]) {
        for &value in values.iter().filter(|&&value| self.shapes.is_varying(value)) {
            let (inst, bytes) = (&self.shapes.context.func[value], self.bytes(value));
            // A `bool` is a byte only in memory.
            if inst.ty != Type::Bool || inst.op.access().is_some() {
                (self.narrowest, self.widest) = (self.narrowest.min(bytes), self.widest.max(bytes));
            }
            if let Op::Call(_) = inst.op {
                self.called = self.called.max(Some(bytes));
            } else {
                let (shapes, func) = (self.shapes, self.shapes.context.func);
                let is_splatted = |&(k, &arg): &(usize, &Value)| {
                    shapes.shape(arg) == Shape::UNIFORM
                        && func.constant(arg).is_none()
                        && !inst.op.takes_scalar(k)
                };
                self.splats.extend(inst.args.iter().enumerate().filter(is_splatted).map(|(_, &arg)| arg));
            }
            if self.live.remove(&value) {
                self.live_bytes -= bytes;
            }
        }
    }

    /// Walks backward, so that a value is live from its last use to its definition.
    fn stmts(&mut self, block: &Block) {
        let shapes = self.shapes;
        let is_prefetch = |stmt: &Stmt| match *stmt {
            Stmt::Let(value) => matches!(shapes.context.func[value].op, Op::Prefetch(_)),
            _ => false,
        };
        for stmt in block.stmts.iter().rev().filter(|stmt| !is_prefetch(stmt)) {
            self.defines(stmt.outputs());
            let blocks: Vec<&Block> =
                stmt.blocks().filter(|inner| !inner.reports_fault(shapes.context.func)).collect();
            for inner in blocks.into_iter().rev() {
                self.uses(&inner.results);
                self.stmts(inner);
            }
            if let Stmt::Loop(repeat) = stmt {
                self.defines(&repeat.state);
            }
            self.uses(stmt.operands(shapes.context.func));
        }
    }
}
