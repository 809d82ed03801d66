//! If-conversion of the small branches that guard an edge, so that a schedule sees their accesses.
//!
//! A fault follows its data, and any load may run where it is not needed. So both arms may be computed,
//! and a select then picks the value and the fault that the branch would have had.

use cranelift_entity::EntitySet;

use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Block, Func, If, Op, Stmt, Value};

/// The most operations in both arms of a branch that is converted.
const MOST_SIZE: usize = 250;

/// `func` with selects for the branches that test its place and then load, if it has any.
pub fn speculated(func: &Func) -> Option<Func> {
    if func.body.nesting() == 0 {
        return None;
    }
    let mut data = EntitySet::new();
    for (value, inst) in &func.insts {
        let is_data =
            matches!(inst.op, Op::Load(_) | Op::Param) || inst.args.iter().any(|&arg| data.contains(arg));
        data.extend(is_data.then_some(value));
    }
    let is_guard = |branch: &If| !data.contains(branch.test) && is_small_and_loads(func, branch);
    let mut has_guard = false;
    func.body.walk(&mut |stmt| has_guard |= matches!(stmt, Stmt::If(branch) if is_guard(branch)));
    has_guard.then(|| {
        let b = Builder::continuing(func, func.stage);
        b.finish(&copy(&mut Rewriter::with_params(&b, func), &func.body, &is_guard))
    })
}

fn is_small_and_loads(func: &Func, branch: &If) -> bool {
    let (mut size, mut has_load) = (0, false);
    for arm in &branch.arms {
        arm.walk(&mut |stmt| match *stmt {
            Stmt::Let(value) => {
                size += func.size_of(&func[value]);
                has_load |= matches!(func[value].op, Op::Load(_));
            }
            Stmt::If(_) => {}
            Stmt::Loop(_) => size += MOST_SIZE + 1,
        });
    }
    has_load && size <= MOST_SIZE
}

fn copy<'b>(rewriter: &mut Rewriter<'b, '_>, block: &Block, is_guard: &dyn Fn(&If) -> bool) -> Vec<Val<'b>> {
    for stmt in &block.stmts {
        match stmt {
            Stmt::If(branch) if is_guard(branch) => {
                let [yes, no] = [0, 1].map(|k| copy(rewriter, &branch.arms[k], is_guard));
                let test = rewriter.val(branch.test);
                let picked = Vec::from_iter(yes.into_iter().zip(no).map(|(yes, no)| test.select(yes, no)));
                rewriter.define_each(&branch.outputs, &picked);
            }
            _ => rewriter.stmt(stmt, &mut |_, _: Value| None),
        }
    }
    rewriter.flatten(&block.results)
}
