//! Rebuilds the function of a saved closure, and checks each instruction before the builder sees it.

use super::form::{Closure, Instruction};
use super::read::{Tables, entry};
use super::{Problem, form};
use crate::build::{Builder, Val};
use crate::field::Modular;
use crate::ir::{self, Func, MAX_NESTING, Op, Stage, Type};

/// The library wraps a user's closure in a few blocks of its own.
const MOST_NESTING: usize = MAX_NESTING + 16;

/// A branch or a loop that has not ended, with the types that its last block must give.
enum Open<'b> {
    FirstArm,
    SecondArm(Vec<Type>),
    Head(Vec<Val<'b>>),
    Body { state: Vec<Val<'b>>, test: Val<'b> },
}

pub(super) fn read(closure: &Closure, tables: &Tables) -> Result<Func, Problem> {
    let (b, mut open) = (&Builder::new(Stage::Traced), Vec::new());
    let mut values =
        closure.params.iter().map(|ty| Ok(b.param(ty.read()?))).collect::<Result<Vec<_>, Problem>>()?;
    for instruction in &closure.code {
        let get = |numbers: &[u32]| operands(&values, numbers);
        let test = |number: u32| {
            Some(get(&[number])?[0])
                .filter(|test| test.ty() == Type::Bool)
                .ok_or(Problem::from("a test is no bool"))
        };
        let matching = |numbers: &[u32], expected: &[Type]| {
            Some(get(numbers)?)
                .filter(|results| types(results) == expected)
                .ok_or(Problem::from("the results of a block have the wrong types"))
        };
        let misplaced = || Err("the branches and loops of a closure do not nest".into());
        let defined = match instruction {
            Instruction::Let(op, ty, args) => {
                let (op, ty, args) = (operation(*op, closure, tables)?, ty.read()?, get(args)?);
                if !ir::well_typed(op, ty, &types(&args)) {
                    return Err(
                        format!("{op:?} cannot make a {ty} of ({})", crate::list(types(&args))).into()
                    );
                }
                // A counter promises to be below its limit. Unless an enclosing loop tests just that, the
                // promise is dropped.
                let is_unfounded = op == Op::Counter && !open.iter().any(|open: &Open| open.counts(&args));
                vec![if is_unfounded { args[0] } else { b.op(op, ty, &args) }]
            }
            Instruction::If(number) => {
                b.begin_if(test(*number)?);
                open.push(Open::FirstArm);
                Vec::new()
            }
            Instruction::Else(results) => {
                let (Some(Open::FirstArm), results) = (open.pop(), get(results)?) else { return misplaced() };
                b.begin_else(&results);
                open.push(Open::SecondArm(types(&results)));
                Vec::new()
            }
            Instruction::EndIf(results) => {
                let Some(Open::SecondArm(expected)) = open.pop() else { return misplaced() };
                b.end_if(&matching(results, &expected)?)
            }
            Instruction::Loop(kind, init) => {
                let state = b.begin_loop(kind.read(), &get(init)?);
                open.push(Open::Head(state.clone()));
                state
            }
            Instruction::While(number) => {
                let (Some(Open::Head(state)), test) = (open.pop(), test(*number)?) else {
                    return misplaced();
                };
                b.begin_body(test);
                open.push(Open::Body { state, test });
                Vec::new()
            }
            Instruction::EndLoop(next) => {
                let Some(Open::Body { state, .. }) = open.pop() else { return misplaced() };
                b.end_loop(&matching(next, &types(&state))?)
            }
        };
        values.extend(defined);
        if open.len() > MOST_NESTING {
            return Err(
                format!("the branches and loops of a closure nest more than {MOST_NESTING} deep").into()
            );
        }
    }
    if !open.is_empty() {
        return Err("a branch or a loop of a closure does not end".into());
    }
    Ok(b.finish(&operands(&values, &closure.results)?))
}

impl<'b> Open<'b> {
    /// Whether it is the body of a loop whose test is what an [`Op::Counter`] of these operands promises.
    fn counts(&self, args: &[Val<'b>]) -> bool {
        matches!(self, Open::Body { state, test }
            if test.op() == Op::Lt && [test.arg(0), test.arg(1)] == args && state.contains(&args[0]))
    }
}

fn operands<'b>(values: &[Val<'b>], numbers: &[u32]) -> Result<Vec<Val<'b>>, Problem> {
    let value = |&number: &u32| values.get(number as usize).copied().filter(|value| value.is_visible());
    numbers.iter().map(value).collect::<Option<_>>().ok_or("a value is used where it is not defined".into())
}

fn types(values: &[Val]) -> Vec<Type> {
    values.iter().map(|value| value.ty()).collect()
}

fn operation(op: form::Op, closure: &Closure, tables: &Tables) -> Result<Op, Problem> {
    let site = |site| entry(&closure.sites, site, "site").map(|_| site);
    Ok(match op {
        form::Op::Const(bits) => Op::Const(bits),
        form::Op::Plain(op) => op.read(),
        form::Op::Math(function) => Op::Math(function.read()),
        form::Op::Modular(op, prime) => Op::Modular(op.read(), tables.prime(prime)?),
        form::Op::Dot(terms @ 1..=4, prime) => Op::Modular(Modular::Dot(terms), tables.prime(prime)?),
        form::Op::Dot(terms, _) => return Err(format!("a sum of products has {terms} terms").into()),
        form::Op::Carryless(half) => Op::Carryless(half),
        form::Op::Part(k) => Op::Part(k),
        form::Op::Coord(axis) => Op::Coord(axis),
        form::Op::Read(slot, own) => Op::Read { slot, site: site(own)? },
        form::Op::NonZero(own) => Op::NonZero(site(own)?),
    })
}
