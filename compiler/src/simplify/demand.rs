//! Works out, backwards from the results, the condition under which each value is needed, and
//! adds that of each `while_loop` to its test.
//!
//! A demand is a `bool` of the function itself that never has a fault. Its instructions go at the
//! end of the outermost block that sees their operands, so the function must be sorted afterwards.

use cranelift_entity::{PrimaryMap, SecondaryMap, packed_option::PackedOption};
use rustc_hash::FxHashMap;

use super::implication::Implications;
use crate::ir::{Block, Func, If, Inst, Loop, LoopKind, Op, Stmt, Type, Value};

/// Guards the loops of a function that has no dead code. It fails if a loop's demand is decided inside a
/// later statement, and `retry` then takes over.
pub(super) fn guard_loops(func: &mut Func) -> Option<()> {
    let always =
        func.insts.push(Inst { op: Op::Const(1), ty: Type::Bool, lanes: 1, args: Default::default() });
    func.body.stmts.push(Stmt::Let(always));
    let mut walk = Walk {
        insts: &mut func.insts,
        always,
        demands: SecondaryMap::new(),
        implications: Implications::new(always),
        conjuncts: FxHashMap::default(),
        given: Vec::new(),
        added: FxHashMap::default(),
        homes: SecondaryMap::new(),
        scopes: Vec::new(),
    };
    walk.need(&func.body.results, always);
    let scope = walk.open(&func.body, &[]);
    walk.close(&mut func.body, scope)
}

struct Walk<'f> {
    insts: &'f mut PrimaryMap<Value, Inst>,
    always: Value,
    demands: SecondaryMap<Value, PackedOption<Value>>,
    implications: Implications,
    /// The demand and the condition that a narrower demand is made of.
    conjuncts: FxHashMap<Value, (Value, Value)>,
    /// What is true wherever the current block runs.
    given: Vec<Value>,
    /// The instructions added so far, so that equal demands are one value.
    added: FxHashMap<Inst, Value>,
    /// The scope in which each value is defined.
    homes: SecondaryMap<Value, usize>,
    /// The statements to add to each block, until the walk leaves it. Inner ones come later.
    scopes: Vec<Option<Vec<Stmt>>>,
}

impl Walk<'_> {
    fn add(&mut self, inst: Inst) -> Value {
        if let Some(&equal) = self.added.get(&inst) {
            return equal;
        }
        let homes = inst.args.iter().map(|&arg| self.homes[arg]);
        let home = homes.max_by_key(|&home| (self.scopes[home].is_none(), home)).unwrap_or(0);
        let value = self.insts.push(inst.clone());
        self.added.insert(inst, value);
        self.homes[value] = home;
        self.scopes[home].iter_mut().for_each(|stmts| stmts.push(Stmt::Let(value)));
        value
    }

    fn logic(&mut self, op: Op, args: &[Value]) -> Value {
        self.add(Inst { op, ty: Type::Bool, lanes: 1, args: args.into() })
    }

    /// The conditions under which `test` chooses its first arm and its second.
    fn choices(&mut self, test: Value) -> [Value; 2] {
        [test, self.logic(Op::Not, &[test])].map(|choice| self.logic(Op::Holds, &[choice]))
    }

    fn narrowed(&mut self, demand: Value, condition: Value) -> Value {
        let narrower = self.logic(Op::And, &[demand, condition]);
        self.conjuncts.insert(narrower, (demand, condition));
        self.implications.add(narrower, demand);
        narrower
    }

    /// `a | b`. Dropping one that implies the other matters: in `select(f(x), x, 0)`, the
    /// demand for `x` must not depend on `f(x)`.
    fn either(&mut self, a: Value, b: Value) -> Value {
        let implied = self.implications.common(a, b);
        if implied == a || implied == b {
            return implied;
        }
        let either = self.logic(Op::Or, &[a, b]);
        self.implications.add(either, implied);
        either
    }

    fn need(&mut self, values: &[Value], demand: Value) {
        for &value in values {
            let earlier = self.demands[value].expand();
            self.demands[value] = earlier.map_or(demand, |earlier| self.either(earlier, demand)).into();
        }
    }

    fn open(&mut self, block: &Block, state: &[Value]) -> usize {
        let scope = self.scopes.len();
        self.scopes.push(Some(Vec::new()));
        block.stmts.iter().flat_map(Stmt::outputs).chain(state).for_each(|&value| self.homes[value] = scope);
        scope
    }

    /// Walks a block whose results have their demands.
    fn close(&mut self, block: &mut Block, scope: usize) -> Option<()> {
        for stmt in block.stmts.iter_mut().rev() {
            let demands: Vec<Value> =
                stmt.outputs().iter().filter_map(|&v| self.demands[v].expand()).collect();
            let Some(demand) = demands.into_iter().reduce(|a, b| self.either(a, b)) else { continue };
            match stmt {
                Stmt::Let(value) => self.inst(*value, demand),
                Stmt::If(branch) => self.branch(branch, demand)?,
                Stmt::Loop(repeat) => self.repeat(repeat, demand)?,
            }
        }
        block.stmts.extend(self.scopes[scope].take()?);
        Some(())
    }

    fn inst(&mut self, value: Value, demand: Value) {
        let Inst { op, args, .. } = self.insts[value].clone();
        if op != Op::Select {
            return self.need(&args, demand);
        }
        self.need(&args[..1], demand);
        for (choice, &arm) in self.choices(args[0]).into_iter().zip(&args[1..]) {
            let chosen = self.narrowed(demand, choice);
            self.need(&[arm], chosen);
        }
    }

    fn branch(&mut self, branch: &mut If, demand: Value) -> Option<()> {
        self.need(&[branch.test], demand);
        for (choice, arm) in self.choices(branch.test).into_iter().zip(&mut branch.arms) {
            let scope = self.open(arm, &[]);
            for (&output, &result) in branch.outputs.iter().zip(&arm.results) {
                let chosen = self.narrowed(self.demands[output].expand()?, choice);
                self.need(&[result], chosen);
            }
            self.given.push(choice);
            self.close(arm, scope)?;
            self.given.pop();
        }
        Some(())
    }

    fn repeat(&mut self, repeat: &mut Loop, demand: Value) -> Option<()> {
        self.need(&repeat.init, demand);
        let head = self.open(&repeat.head, &repeat.state);
        let test = repeat.head.results[0];
        self.need(&[test], demand);
        let first_test = self.first_test(repeat);
        let steps = self.logic(Op::Holds, &[first_test]);
        let stepping = self.narrowed(demand, steps);
        let outer = self.given.len();
        if repeat.kind == LoopKind::User {
            let guard = self.beyond_the_given(demand);
            self.scopes[self.homes[guard]].as_ref()?;
            repeat.head.results[0] = self.logic(Op::And, &[test, guard]);
            self.given.push(demand);
        }
        self.given.push(steps);
        let body = self.open(&repeat.body, &[]);
        self.need(&repeat.body.results, stepping);
        self.close(&mut repeat.body, body)?;
        self.given.truncate(outer);
        self.close(&mut repeat.head, head)
    }

    /// Whether a loop takes its first step. If its head is straight-line code, this is computed before the
    /// loop.
    fn first_test(&mut self, repeat: &Loop) -> Value {
        let test = repeat.head.results[0];
        let mut first: FxHashMap<Value, Value> =
            repeat.state.iter().copied().zip(repeat.init.clone()).collect();
        for stmt in &repeat.head.stmts {
            let Stmt::Let(value) = *stmt else { return test };
            let mut inst = self.insts[value].clone();
            inst.args.iter_mut().for_each(|arg| *arg = *first.get(arg).unwrap_or(arg));
            first.insert(value, self.add(inst));
        }
        *first.get(&test).unwrap_or(&test)
    }

    /// A demand without the conditions that already hold in the current block.
    fn beyond_the_given(&self, mut demand: Value) -> Value {
        while !self.given.contains(&demand) {
            match self.conjuncts.get(&demand) {
                Some((wider, condition)) if self.given.contains(condition) => demand = *wider,
                _ => return demand,
            }
        }
        self.always
    }
}
