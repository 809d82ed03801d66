//! Evaluates one traced closure.
//!
//! Instructions run in order. A fault is a value like any other, which `select` may discard. Loops are
//! lazy, since one whose result is discarded might never end. A loop runs only once its result is found to
//! be needed, and then whatever waited for it is evaluated again.

use std::collections::HashMap;

use accfuse_compiler::fault::Fault;
use accfuse_compiler::field::Prime;
use accfuse_compiler::ir::{Block, Func, Inst, Loop, Op, Stmt, Value};
use accfuse_compiler::{Line, Result};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use crate::datum::Datum;
use crate::field::Field;

/// The fields of one element.
pub type Element = SmallVec<[Datum; 2]>;

/// An array that a closure indexes.
pub struct Readable<'a> {
    pub bytes: &'a [u8],
    pub extents: Vec<u64>,
}

/// A closure that is ready to be applied.
pub struct Evaluator<'a> {
    func: &'a Func,
    reads: Vec<Readable<'a>>,
    sites: &'a [Line],
    fields: HashMap<&'static Prime, Field>,
    values: Vec<Datum>,
    /// The loops that must run, by their first output.
    wanted: Vec<Value>,
    /// The coordinates of the element being computed.
    pub coords: Vec<u64>,
}

impl<'a> Evaluator<'a> {
    pub fn new(func: &'a Func, reads: Vec<Readable<'a>>, sites: &'a [Line]) -> Self {
        let mut fields = HashMap::new();
        for inst in func.insts.values() {
            if let Op::Modular(_, prime) = inst.op {
                fields.entry(prime).or_insert_with(|| Field::new(prime));
            }
        }
        Self {
            fields,
            func,
            reads,
            sites,
            values: vec![Datum::Int(0); func.insts.len()],
            wanted: Vec::new(),
            coords: Vec::new(),
        }
    }

    /// Applies the closure, and reports a fault in any of its results.
    pub fn apply(&mut self, args: impl IntoIterator<Item = Datum>) -> Result<Element> {
        let func = self.func;
        self.assign(&func.params, args);
        self.resolve(&func.body, Value::new(0)).map_err(|obstacle| match obstacle {
            Datum::Fault(error) => error,
            _ => unreachable!("every loop of a closure is inside it"),
        })
    }

    fn get(&self, value: Value) -> &Datum {
        &self.values[value.index()]
    }

    fn gather(&self, values: &[Value]) -> Element {
        values.iter().map(|&value| self.get(value).clone()).collect()
    }

    fn assign(&mut self, values: &[Value], data: impl IntoIterator<Item = Datum>) {
        values.iter().zip(data).for_each(|(value, datum)| self.values[value.index()] = datum);
    }

    /// The first of these that has no value: a fault, or the result of a loop that has not run.
    fn obstacle(&self, values: &[Value]) -> Option<Datum> {
        values.iter().map(|&value| self.get(value)).find(|datum| !datum.is_value()).cloned()
    }

    /// The results of a block, running the loops that they need. The block's own values begin at
    /// `first`; an earlier loop is for the caller to run.
    fn resolve(&mut self, block: &Block, first: Value) -> Result<Element, Datum> {
        let outer_loops = self.wanted.len();
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
        let outcome = loop {
            match self.obstacle(&block.results) {
                None => break Ok(self.gather(&block.results)),
                Some(Datum::Waiting(repeat)) if repeat >= first => self.wanted.push(repeat),
                Some(obstacle) => break Err(obstacle),
            }
            for stmt in &block.stmts {
                if stmt.outputs().iter().any(|&output| matches!(self.get(output), Datum::Waiting(_))) {
                    self.stmt(stmt);
                }
            }
        };
        self.wanted.truncate(outer_loops);
        outcome
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let outcome = match stmt {
            Stmt::Let(value) => {
                self.values[value.index()] = self.inst(&self.func[*value]);
                return;
            }
            Stmt::If(branch) => self.obstacle(&[branch.test]).map_or_else(
                || {
                    let arm = &branch.arms[usize::from(self.get(branch.test).is_zero())];
                    arm.stmts.iter().for_each(|stmt| self.stmt(stmt));
                    Ok(self.gather(&arm.results))
                },
                Err,
            ),
            Stmt::Loop(repeat) => match repeat.outputs.first() {
                Some(name) if self.wanted.contains(name) => self.repeat(repeat),
                Some(&name) => Err(Datum::Waiting(name)),
                None => return,
            },
        };
        match outcome {
            Ok(results) => self.assign(stmt.outputs(), results),
            Err(obstacle) => self.assign(stmt.outputs(), std::iter::repeat(obstacle)),
        }
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<Element, Datum> {
        let mut state = self.obstacle(&repeat.init).map_or_else(|| Ok(self.gather(&repeat.init)), Err)?;
        loop {
            self.assign(&repeat.state, state);
            if self.resolve(&repeat.head, repeat.state[0])?[0].is_zero() {
                return Ok(self.gather(&repeat.state));
            }
            state = self.resolve(&repeat.body, repeat.state[0])?;
        }
    }

    fn inst(&self, inst: &Inst) -> Datum {
        let needed = if inst.op == Op::Select { &inst.args[..1] } else { &inst.args };
        if let Some(obstacle) = self.obstacle(needed) {
            return obstacle;
        }
        let args: SmallVec<[&Datum; 4]> = inst.args.iter().map(|&arg| self.get(arg)).collect();
        let fault =
            |fault: Fault, values, site: u32| Datum::Fault(fault.error(values).at(self.sites[site as usize]));
        match inst.op {
            Op::Const(bits) => Datum::from_bits(inst.ty, bits),
            Op::Coord(axis) => Datum::Int(self.coords[usize::from(axis)].into()),
            Op::NonZero(site) if args[0].is_zero() => {
                fault(Fault::DivideByZero { ty: inst.ty }, [args[1].low_bits(), 0], site)
            }
            Op::NonZero(_) | Op::Counter => args[0].clone(),
            Op::Read { slot, site } => {
                let array = &self.reads[slot as usize];
                let mut position = 0;
                for (axis, (index, &extent)) in
                    args.iter().map(|arg| arg.low_bits()).zip(&array.extents).enumerate()
                {
                    if index >= extent {
                        return fault(Fault::OutOfBounds { axis: axis as u8 }, [index, extent], site);
                    }
                    position = position * extent + index;
                }
                Datum::read(inst.ty, &array.bytes[position as usize * inst.ty.bytes() as usize..])
            }
            Op::Modular(op, prime) => Datum::modular(op, &self.fields[prime], inst.ty, &args),
            op => Datum::apply(op, inst.ty, self.func.ty(inst.args[0]), &args),
        }
    }
}
