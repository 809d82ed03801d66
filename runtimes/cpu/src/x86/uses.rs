//! Counts the uses of each value, to tell whether its user may fuse it or overwrite its register.

use accfuse_compiler::ir::{Block, Func, Stmt, Value};
use cranelift_entity::SecondaryMap;

#[derive(Clone, Copy, Default)]
struct Use {
    count: u32,
    /// The instruction that uses it last, unless a control statement does.
    last: Option<Value>,
    /// The block that defines it. The head and body of a loop count as one.
    home: u32,
    is_used_elsewhere: bool,
}

pub struct Uses {
    values: SecondaryMap<Value, Use>,
    blocks: u32,
}

impl Uses {
    pub fn of(func: &Func) -> Self {
        let mut uses = Self { values: SecondaryMap::with_capacity(func.insts.len()), blocks: 0 };
        uses.block(func, &func.body, 0);
        uses
    }

    fn block(&mut self, func: &Func, block: &Block, home: u32) {
        for stmt in &block.stmts {
            let user = if let Stmt::Let(value) = stmt { Some(*value) } else { None };
            self.add(stmt.operands(func), user, home);
            match stmt {
                Stmt::Let(_) => {}
                Stmt::If(branch) => branch.arms.iter().for_each(|arm| {
                    self.blocks += 1;
                    self.block(func, arm, self.blocks);
                }),
                Stmt::Loop(repeat) => {
                    self.blocks += 1;
                    let inside = self.blocks;
                    repeat.state.iter().for_each(|&state| self.values[state].home = inside);
                    stmt.blocks().for_each(|block| self.block(func, block, inside));
                }
            }
            stmt.outputs().iter().for_each(|&output| self.values[output].home = home);
        }
        self.add(&block.results, None, home);
    }

    fn add(&mut self, values: &[Value], user: Option<Value>, block: u32) {
        for &value in values {
            let own = &mut self.values[value];
            (own.count, own.last) = (own.count + 1, user);
            own.is_used_elsewhere |= own.home != block;
        }
    }

    pub fn count(&self, value: Value) -> u32 {
        self.values[value].count
    }

    /// Whether only its own block uses it, so that no use runs more often than its definition.
    pub fn is_local(&self, value: Value) -> bool {
        !self.values[value].is_used_elsewhere
    }

    /// Whether it has one use, in its own block.
    pub fn is_single(&self, value: Value) -> bool {
        self.is_local(value) && self.count(value) == 1
    }

    /// The instruction after which it is dead, if that is plain to see.
    pub fn last(&self, value: Value) -> Option<Value> {
        self.values[value].last.filter(|_| self.is_local(value))
    }
}
