//! Unrolls the short counted loops that load, so that a schedule sees each of their accesses.

use smallvec::smallvec;

use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Block, Func, Loop, Op, Stmt, Value};

/// The most operations that unrolling may bring a function to.
const MOST_SIZE: usize = 2000;

/// Fully unrolls the loops of `func`, which must have no check. Gives `None` unless they all have constant
/// lengths and the result is small.
pub fn unrolled(func: &Func) -> Option<Func> {
    let (mut has_load, is_loop) = (false, |stmt: &&Stmt| matches!(stmt, Stmt::Loop(_)));
    for block in func.body.stmts.iter().filter(is_loop).flat_map(Stmt::blocks) {
        block.walk(&mut |stmt| {
            has_load |= matches!(*stmt, Stmt::Let(value) if matches!(func[value].op, Op::Load(_)))
        });
    }
    (has_load && size(func, &func.body)? <= MOST_SIZE).then(|| {
        let b = Builder::continuing(func, func.stage);
        b.finish(&copy(&mut Rewriter::with_params(&b, func), &func.body))
    })
}

/// The number of steps of a loop that counts from one constant up to another.
fn steps(func: &Func, repeat: &Loop) -> Option<usize> {
    let test = &func[repeat.head.results[0]];
    let k = repeat.state.iter().position(|state| test.op == Op::Lt && test.args[0] == *state)?;
    let next = &func[repeat.body.results[k]];
    let counts =
        next.op == Op::Add && next.args[0] == repeat.state[k] && func.constant(next.args[1]) == Some(1);
    let (start, end) = (func.constant(repeat.init[k])?, func.constant(test.args[1])?);
    (counts && !func.ty(test.args[0]).is_signed()).then(|| end.saturating_sub(start) as usize)
}

/// The size of a block once it is unrolled, if it can be.
fn size(func: &Func, block: &Block) -> Option<usize> {
    block.stmts.iter().try_fold(0usize, |total, stmt| {
        let own = match stmt {
            Stmt::Let(value) => func.size_of(&func[*value]),
            Stmt::Loop(repeat) => {
                steps(func, repeat)?.checked_mul(size(func, &repeat.head)? + size(func, &repeat.body)?)?
            }
            Stmt::If(_) => return None,
        };
        total.checked_add(own).filter(|&total| total <= MOST_SIZE)
    })
}

fn copy<'b>(rewriter: &mut Rewriter<'b, '_>, block: &Block) -> Vec<Val<'b>> {
    let func = rewriter.func;
    let mut without_counter = |rewriter: &Rewriter<'b, '_>, value: Value| {
        (func[value].op == Op::Counter).then(|| smallvec![rewriter.val(func[value].args[0])])
    };
    for stmt in &block.stmts {
        let Stmt::Loop(repeat) = stmt else {
            rewriter.stmt(stmt, &mut without_counter);
            continue;
        };
        let first: Vec<Val> = rewriter.flatten(&repeat.init);
        let last = (0..steps(func, repeat).expect("it has a size")).fold(first, |state, _| {
            rewriter.define_each(&repeat.state, &state);
            copy(rewriter, &repeat.head);
            copy(rewriter, &repeat.body)
        });
        rewriter.define_each(&repeat.outputs, &last);
    }
    rewriter.flatten(&block.results)
}
