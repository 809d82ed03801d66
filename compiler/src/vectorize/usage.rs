//! How much of the register file a loop needs.

use rustc_hash::FxHashSet;

use super::access::Network;
use super::shape::Shapes;
use crate::ir::{Block, Stmt, Type, Value};

/// The bytes that one lane of a body takes in registers.
pub struct Usage<'s> {
    shapes: &'s Shapes<'s>,
    pub narrowest: u32,
    pub widest: u32,
    /// The most that its vectors take at once.
    pub most_live: u32,
    /// The fewest lanes with which all its strided accesses move whole vectors.
    pub least_lanes: u32,
    live: FxHashSet<Value>,
    live_bytes: u32,
}

impl<'s> Usage<'s> {
    pub fn of(shapes: &'s Shapes, body: &Block) -> Self {
        let (groups, live) = (&shapes.groups.all, FxHashSet::default());
        let squares = groups.iter().filter(|group| group.network == Network::Transpose);
        let least_lanes = squares.map(|group| group.width).max().unwrap_or(1);
        let mut this =
            Self { shapes, narrowest: 8, widest: 1, most_live: 0, least_lanes, live, live_bytes: 0 };
        this.stmts(body);
        // The fields of a group are all in registers at once, and so is what they are sorted out of.
        let strided = groups.iter().filter(|group| !group.is_record);
        let bytes = strided.map(|group| 2 * group.width * shapes.context.func.ty(group.members[0].0).bytes());
        this.most_live += bytes.max().unwrap_or(0);
        this.narrowest = this.narrowest.min(this.widest);
        this
    }

    fn bytes(&self, value: Value) -> u32 {
        self.shapes.lanes.result_type(self.shapes, value).bytes()
    }

    fn uses(&mut self, values: &[Value]) {
        for &value in values {
            if self.shapes.is_varying(value) && self.live.insert(value) {
                self.live_bytes += self.bytes(value);
            }
        }
        self.most_live = self.most_live.max(self.live_bytes);
    }

    fn defines(&mut self, values: &[Value]) {
        for &value in values.iter().filter(|&&value| self.shapes.is_varying(value)) {
            let (inst, bytes) = (&self.shapes.context.func[value], self.bytes(value));
            // A `bool` is a byte only in memory.
            if inst.ty != Type::Bool || inst.op.access().is_some() {
                (self.narrowest, self.widest) = (self.narrowest.min(bytes), self.widest.max(bytes));
            }
            if self.live.remove(&value) {
                self.live_bytes -= bytes;
            }
        }
    }

    /// Walks backward, so that a value is live from its last use to its definition.
    fn stmts(&mut self, block: &Block) {
        let shapes = self.shapes;
        for stmt in block.stmts.iter().rev() {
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
