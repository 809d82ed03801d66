//! The backward slice of a closure that computes the indices of some reads. Only that is evaluated at run
//! time, so the arithmetic on the elements costs nothing there.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use crate::ir::{Block, Func, If, Loop, Op, Stmt, Value};
use crate::shard::indices::{Indices, counter};

/// The statements that the indices of `reads` need, and the slots of the scalars that those read, in order.
pub(super) fn for_indices(
    func: &Func,
    indices: &Indices,
    reads: &FxHashMap<Value, usize>,
) -> (Block, Vec<u32>) {
    let mut slicer = Slicer { func, indices, reads, needed: EntitySet::new(), scalars: Vec::new() };
    let (body, mut scalars) = (slicer.block(&func.body), slicer.scalars);
    scalars.sort_unstable();
    scalars.dedup();
    (body, scalars)
}

/// Keeps the statements that some reads need, from the last to the first.
struct Slicer<'a> {
    func: &'a Func,
    indices: &'a Indices,
    reads: &'a FxHashMap<Value, usize>,
    needed: EntitySet<Value>,
    scalars: Vec<u32>,
}

impl Slicer<'_> {
    fn need(&mut self, values: &[Value]) {
        self.needed.extend(values.iter().copied().filter(|&value| !self.indices.of[value].is_irregular));
    }

    fn block(&mut self, block: &Block) -> Block {
        let mut stmts = Vec::from_iter(block.stmts.iter().rev().filter_map(|stmt| self.stmt(stmt)));
        stmts.reverse();
        Block { stmts, results: block.results.clone() }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Option<Stmt> {
        let is_needed = stmt.outputs().iter().any(|&value| self.needed.contains(value));
        let kept = match stmt {
            Stmt::Let(value) if is_needed || self.reads.contains_key(value) => {
                if let (true, Op::Read { slot, .. }) = (is_needed, self.func[*value].op) {
                    self.scalars.push(slot);
                }
                stmt.clone()
            }
            Stmt::Let(_) => return None,
            Stmt::If(branch) => {
                for (k, &output) in branch.outputs.iter().enumerate() {
                    if self.needed.contains(output) {
                        self.need(&branch.arms.each_ref().map(|arm| arm.results[k]));
                    }
                }
                let arms = branch.arms.each_ref().map(|arm| self.block(arm));
                (is_needed || arms.iter().any(|arm| !arm.stmts.is_empty())).then_some(())?;
                Stmt::If(Box::new(If { test: branch.test, arms, outputs: branch.outputs.clone() }))
            }
            Stmt::Loop(repeat) => {
                let body = self.block(&repeat.body);
                self.need(
                    counter(self.func, repeat).filter(|_| !body.stmts.is_empty()).as_slice().as_flattened(),
                );
                let head = self.block(&repeat.head);
                let is_empty = head.stmts.is_empty() && body.stmts.is_empty();
                return (!is_empty).then(|| Stmt::Loop(Box::new(Loop { head, body, ..(**repeat).clone() })));
            }
        };
        self.need(stmt.operands(self.func));
        Some(kept)
    }
}
