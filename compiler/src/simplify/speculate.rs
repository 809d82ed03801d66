//! If-conversion of the small branches that guard an edge, so that a schedule sees their accesses.
//!
//! A fault follows its data, and any load may run where it is not needed. So both arms may be computed,
//! and a select then picks the value and the fault that the branch would have had.

use cranelift_entity::EntitySet;

use crate::build::{Builder, Rewriter};
use crate::ir::{Func, If, Op, Stmt, Value};

/// The most operations in both arms of a branch that is converted.
const MOST_SIZE: usize = 250;

/// If-converts each small branch that loads and whose test depends on no loaded data. Gives `None` if there
/// is none.
pub fn speculated(func: &Func) -> Option<Func> {
    if func.body.nesting() == 0 {
        return None;
    }
    let mut data = EntitySet::new();
    for (value, inst) in &func.insts {
        let is_data =
            matches!(inst.op, Op::Load(_) | Op::Param) || inst.args.iter().any(|&arg| data.contains(arg));
        data.extend((is_data && inst.op != Op::Counter).then_some(value));
    }
    let mut guards = Vec::<Value>::new();
    func.body.walk(&mut |stmt| match stmt {
        Stmt::If(branch) if !data.contains(branch.test) && is_small_and_loads(func, branch) => {
            guards.extend(branch.outputs.first())
        }
        _ => {}
    });
    (!guards.is_empty()).then(|| {
        let b = Builder::continuing(func, func.stage);
        let mut rewriter = Rewriter::with_params(&b, func);
        rewriter.speculated.extend(guards);
        b.finish(&rewriter.block(&func.body, &mut |_, _| None))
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
