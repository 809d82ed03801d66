//! Finds the folds that are like a matrix product.
//!
//! Their rows are the pairs `(i, j)` of two axes. Each operand comes from values that do not depend
//! on `j`, the *left* ones, and from *right* ones that do not depend on `i`, so both can be reused.

use cranelift_entity::SecondaryMap;
use smallvec::smallvec;

use super::Kernel;
use crate::build::{Rewriter, Val};
use crate::ir::{Func, Inst, Op, Stmt, Value};

const I: u8 = 1;
const J: u8 = 2;
const COLUMN: u8 = 4;

/// The most bytes of left values, of right ones and of totals. More would not stay in registers.
const MOST_BYTES: u32 = 32;

/// A fold that can be run in tiles.
pub struct Contraction {
    /// The argument that is the extent of `j`.
    pub width: usize,
    /// The left values, and the right ones.
    pub sides: [Vec<Value>; 2],
}

/// The argument that an instruction divides the row by.
fn row_divisor(func: &Func, inst: &Inst) -> Option<usize> {
    let (Op::Div | Op::Rem, &[row, mut divisor]) = (inst.op, &inst.args[..]) else { return None };
    if let Op::AtMost(_) = func[divisor].op {
        divisor = func[divisor].args[0];
    }
    let (Op::Row, Op::Argument(word)) = (func[row].op, func[divisor].op) else { return None };
    Some(word as usize / 2)
}

impl Kernel {
    /// How it is a contraction, if it is. Its proved checks must be gone.
    pub fn contraction(&self) -> Option<Contraction> {
        let func = &self.element;
        let is_straight = func.body.stmts.iter().all(|stmt| matches!(stmt, Stmt::Let(_)));
        if !(self.only_folds() && self.commutes() && is_straight) {
            return None;
        }
        let width = func.insts.values().find_map(|inst| row_divisor(func, inst))?;
        let (mut axes, mut sides) = (SecondaryMap::<Value, u8>::new(), [Vec::new(), Vec::new()]);
        let has_both = |axes: u8| axes & (I | J) == I | J;
        for (value, inst) in &func.insts {
            let divides = row_divisor(func, inst) == Some(width) && self.extents.contains(&width);
            axes[value] = match inst.op {
                _ if divides => [I, J][usize::from(inst.op == Op::Rem)],
                Op::Column => COLUMN,
                Op::Row | Op::Position => I | J,
                _ => inst.args.iter().fold(0, |all, &arg| all | axes[arg]),
            };
            for &arg in inst.args.iter().filter(|_| has_both(axes[value])) {
                if inst.op.access().is_some() || matches!(func[arg].op, Op::Row | Op::Position) {
                    return None;
                }
                let side = &mut sides[usize::from(axes[arg] & I == 0)];
                side.extend((axes[arg] != 0 && !has_both(axes[arg]) && !side.contains(&arg)).then_some(arg));
            }
        }
        let is_core = |&result: &Value| has_both(axes[result]) && !func[result].args.is_empty();
        let fits = |values: &Vec<Value>| {
            values.iter().map(|&value| func.ty(value).bytes()).sum::<u32>() <= MOST_BYTES
        };
        let results = &func.body.results;
        (results.iter().all(is_core) && sides.iter().chain([results]).all(fits))
            .then_some(Contraction { width, sides })
    }
}

impl Contraction {
    /// The values of one side, at its `i` or `j` and a column.
    pub fn side<'b>(&self, kernel: &Kernel, side: usize, outer: Val<'b>, column: Val<'b>) -> Vec<Val<'b>> {
        let func = &kernel.element;
        let given = |value: Value| match func[value].op {
            Op::Column => Some(column),
            _ => (row_divisor(func, &func[value]) == Some(self.width)).then_some(outer),
        };
        evaluate(func, outer, given, &self.sides[side])
    }

    /// The operands of the folds, from the values of both sides.
    pub fn operands<'b>(&self, kernel: &Kernel, sides: [&[Val<'b>]; 2]) -> Vec<Val<'b>> {
        let values = sides.concat();
        let given = |value| self.sides.iter().flatten().position(|&known| known == value).map(|k| values[k]);
        evaluate(&kernel.element, values[0], given, &kernel.element.body.results)
    }
}

/// The `wanted` values of `func`, which depend on the element's place only through `given` ones.
fn evaluate<'b>(
    func: &Func,
    like: Val<'b>,
    given: impl Fn(Value) -> Option<Val<'b>>,
    wanted: &[Value],
) -> Vec<Val<'b>> {
    let mut rewriter = Rewriter::new(like.builder, func);
    rewriter.block(&func.body, &mut |_, value| given(value).map(|val| smallvec![val]));
    rewriter.flatten(wanted)
}
