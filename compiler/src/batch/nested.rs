//! Supports array operations inside a closure, by extracting what such an operation needs from the closure:
//! the variables that it uses, and the condition under which it is read. Each becomes a map of its own, and
//! the operation is then [lifted](super::lift) over those maps.

use cranelift_entity::EntitySet;

use crate::build::{Builder, Rewriter};
use crate::ir::{Block, Func, If, Op, Stmt, Value, prune};

/// The branches around a statement, each with the arm that has it, from the outermost on. A loop is `None`.
type Path<'f> = Vec<Option<(&'f If, usize)>>;

fn visit<'f>(block: &'f Block, path: &mut Path<'f>, effects: &mut impl FnMut(Value, &Path<'f>)) {
    for stmt in &block.stmts {
        stmt.outputs().iter().for_each(|&value| effects(value, path));
        for (arm, inner) in stmt.blocks().enumerate() {
            path.push(if let Stmt::If(branch) = stmt { Some((branch, arm)) } else { None });
            visit(inner, path, effects);
            path.pop();
        }
    }
}

/// The function that gives a value of `func`, or 0 where that is not computed. There is none for a value within a loop.
pub fn variable(func: &Func, value: Value) -> Option<Func> {
    let mut found = func.params.contains(&value).then(Vec::new);
    visit(&func.body, &mut Vec::new(), &mut |own, path| {
        if own == value {
            found = path.iter().copied().collect();
        }
    });
    within(func, &found?, Some(value))
}

/// The function that says whether `func` enters the branches around all its reads of these slots. Gives
/// `None` if those reads have no branch in common.
pub fn condition(func: &Func, slots: &[usize]) -> Option<Func> {
    let mut common: Option<Vec<(&If, usize)>> = None;
    visit(&func.body, &mut Vec::new(), &mut |value, path| {
        if matches!(func[value].op, Op::Read { slot, .. } if slots.contains(&(slot as usize))) {
            let own = path.iter().map_while(|step| *step);
            let known = common.get_or_insert_with(|| own.clone().collect());
            known.truncate(
                known.iter().zip(own).take_while(|(a, b)| std::ptr::eq(a.0, b.0) && a.1 == b.1).count(),
            );
        }
    });
    within(func, &common.filter(|path| !path.is_empty())?, None)
}

/// The function that gives a value within some branches, or else whether they are all taken.
fn within(func: &Func, path: &[(&If, usize)], value: Option<Value>) -> Option<Func> {
    let b = &Builder::new(func.stage);
    let mut rewriter = Rewriter::with_params(b, func);
    rewriter.speculated = path.iter().try_fold(EntitySet::new(), |mut set, (branch, _)| {
        set.insert(*branch.outputs.first()?);
        Some(set)
    })?;
    rewriter.block(&func.body, &mut |_, _| None);
    // A test matters only where those around it hold, and so does its fault.
    let result = path.iter().rev().fold(
        value.map_or(b.bool(true), |value| rewriter.val(value)),
        |inner, &(branch, arm)| {
            let test = rewriter.val(branch.test);
            if arm == 0 { test } else { !test }.select(inner, 0)
        },
    );
    Some(prune(&b.finish(&[result])))
}
