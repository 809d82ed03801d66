//! Keeps SwiftShader from taking exponential time over a loop with many branches.
//!
//! It searches the blocks of each loop breadth first, and marks a block as seen only when that leaves the
//! queue. So where both arms of a branch are about as long, all that follows is searched twice. A *detour*
//! makes one arm longer, with breaks that are never taken.

use naga::{BinaryOperator, Block, Statement};

use super::writer::Writer;

/// It searches a loop with this many branches in a few milliseconds.
const MOST_BRANCHES: usize = 6;

/// By how many blocks the arms must differ, with one to spare for what the driver's optimiser does first.
const DETOUR: usize = 3;

/// Lengthens the longer arm of each branch in the body of a loop, if there are many.
pub fn add(w: &mut Writer, body: &mut Block) {
    if branches(body) > MOST_BRANCHES {
        lengthen(w, body);
    }
}

fn branches(block: &Block) -> usize {
    let own = |statement: &Statement| match statement {
        Statement::If { accept, reject, .. } => 1 + branches(accept) + branches(reject),
        Statement::Loop { body, .. } => branches(body),
        _ => 0,
    };
    block.iter().map(own).sum()
}

/// The blocks on the shortest way through.
fn length(block: &Block) -> usize {
    let own = |statement: &Statement| match statement {
        Statement::If { accept, reject, .. } => 2 + length(accept).min(length(reject)),
        Statement::Loop { .. } => 4,
        _ => 0,
    };
    block.iter().map(own).sum()
}

/// A branch with an arm that ends in a break needs no detour, since its arms never join.
fn lengthen(w: &mut Writer, block: &mut Block) {
    let exits = |arm: &Block| matches!(arm.last(), Some(Statement::Break));
    for statement in block.iter_mut() {
        match statement {
            Statement::If { accept, reject, .. } if !exits(accept) && !exits(reject) => {
                lengthen(w, accept);
                lengthen(w, reject);
                let difference = length(accept).abs_diff(length(reject));
                let longer = if length(accept) >= length(reject) { accept } else { reject };
                let outer = w.swap_block(std::mem::take(longer));
                (difference..DETOUR).for_each(|k| exit_never(w, k as u32));
                *longer = w.swap_block(outer);
            }
            Statement::Loop { body, .. } => lengthen(w, body),
            _ => {}
        }
    }
}

fn exit_never(w: &mut Writer, k: u32) {
    let (one, other) = (w.opaque_one(), w.word(2 + k));
    let condition = w.binary(BinaryOperator::Equal, one, other);
    w.statement(Statement::If {
        condition,
        accept: Block::from_vec(vec![Statement::Break]),
        reject: Block::new(),
    });
}
