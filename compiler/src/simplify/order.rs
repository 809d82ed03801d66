//! A topological sort of statements, which puts the guards that `demand` adds before the loops that use them.
//! Other statements keep their order.

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use crate::ir::{Block, Func, Inst, Stmt, Value};

/// Sorts every block of a function that has no effects. It fails if statements use each other.
pub(super) fn sort(func: &mut Func) -> Option<()> {
    sort_block(&func.insts, &mut func.body, &mut Vec::new())
}

/// Adds to `outside` the values that the block uses and its statements do not define.
fn sort_block(insts: &PrimaryMap<Value, Inst>, block: &mut Block, outside: &mut Vec<Value>) -> Option<()> {
    let mut definers = FxHashMap::default();
    for (k, stmt) in block.stmts.iter().enumerate() {
        definers.extend(stmt.outputs().iter().map(|&output| (output, k)));
    }
    outside.extend(block.results.iter().filter(|result| !definers.contains_key(result)));
    let mut uses = block.stmts.iter_mut().map(|stmt| uses(insts, stmt)).collect::<Option<Vec<_>>>()?;
    let mut unplaced: Vec<Option<Stmt>> = block.stmts.drain(..).map(Some).collect();
    let mut is_begun = vec![false; unplaced.len()];
    let mut path = Vec::new();
    for root in 0..unplaced.len() {
        path.push(root);
        while let Some(&k) = path.last() {
            is_begun[k] = true;
            match uses[k].pop().map(|value| (value, definers.get(&value))) {
                Some((value, None)) => outside.push(value),
                Some((_, Some(&definer))) if !is_begun[definer] => path.push(definer),
                Some((_, Some(&definer))) if unplaced[definer].is_some() => return None,
                Some(_) => {}
                None => {
                    block.stmts.extend(unplaced[k].take());
                    path.pop();
                }
            }
        }
    }
    Some(())
}

/// Sorts the blocks of a statement, and gives all that it uses.
fn uses(insts: &PrimaryMap<Value, Inst>, stmt: &mut Stmt) -> Option<Vec<Value>> {
    let (mut uses, blocks) = match stmt {
        Stmt::Let(value) => return Some(insts[*value].args.to_vec()),
        Stmt::If(branch) => (vec![branch.test], branch.arms.each_mut()),
        Stmt::Loop(repeat) => (repeat.init.clone(), [&mut repeat.head, &mut repeat.body]),
    };
    blocks.into_iter().try_for_each(|block| sort_block(insts, block, &mut uses))?;
    Some(uses)
}
