//! The meaning of a traced closure, by definition: a value is computed when it is first needed.

use std::collections::HashMap;

use accfuse_compiler::ir::{Func, Loop, Op, Site, Stmt, Value, eval};

/// The extent of the one array that closures read. Its elements are their indices.
pub const EXTENT: u64 = 200;

/// A site and its values.
pub type Fault = (Site, [u64; 2]);

/// The results of a closure, unless it needs a loop that runs for long.
pub fn evaluate(func: &Func, args: &[u64]) -> Option<Result<Vec<u64>, Fault>> {
    let known = func.params.iter().copied().zip(args.iter().map(|&bits| Ok(bits))).collect();
    let mut oracle = Oracle { func, definers: HashMap::new(), known, fuel: 600 };
    func.body.walk(&mut |stmt| oracle.definers.extend(stmt.outputs().iter().map(|&output| (output, stmt))));
    let results = oracle.all(&func.body.results);
    (oracle.fuel > 0).then_some(results)
}

struct Oracle<'f> {
    func: &'f Func,
    definers: HashMap<Value, &'f Stmt>,
    known: HashMap<Value, Result<u64, Fault>>,
    fuel: u32,
}

impl Oracle<'_> {
    /// Needs every one of `values`, and gives the first fault.
    fn all(&mut self, values: &[Value]) -> Result<Vec<u64>, Fault> {
        values.iter().map(|&value| self.get(value)).collect::<Vec<_>>().into_iter().collect()
    }

    fn get(&mut self, value: Value) -> Result<u64, Fault> {
        if !self.known.contains_key(&value) {
            let outcome = self.compute(value);
            self.known.insert(value, outcome);
        }
        self.known[&value]
    }

    fn compute(&mut self, value: Value) -> Result<u64, Fault> {
        let (stmt, inst) = (self.definers[&value], &self.func[value]);
        let k = stmt.outputs().iter().position(|&output| output == value).unwrap();
        match stmt {
            Stmt::If(branch) => {
                let arm = &branch.arms[usize::from(self.get(branch.test)? == 0)];
                self.get(arm.results[k])
            }
            Stmt::Loop(repeat) => Ok(self.repeat(repeat)?[k]),
            Stmt::Let(_) if inst.op == Op::Select => {
                let arm = inst.args[1 + usize::from(self.get(inst.args[0])? == 0)];
                self.get(arm)
            }
            Stmt::Let(_) => match (inst.op, &self.all(&inst.args)?[..]) {
                (Op::NonZero(site), &[0, dividend]) => Err((site, [dividend, 0])),
                (Op::Read { site, .. }, &[index]) if index >= EXTENT => Err((site, [index, EXTENT])),
                (Op::NonZero(_) | Op::Read { .. }, args) => Ok(args[0]),
                (op, args) => {
                    let types = inst.args.iter().map(|&arg| self.func.ty(arg));
                    Ok(eval(op, inst.ty, &types.zip(args.iter().copied()).collect::<Vec<_>>()).unwrap())
                }
            },
        }
    }

    fn enter(&mut self, repeat: &Loop, state: &[Value]) {
        let state: Vec<_> = state.iter().map(|&value| self.get(value)).collect();
        for block in [&repeat.head, &repeat.body] {
            block.walk(&mut |stmt| stmt.outputs().iter().for_each(|output| _ = self.known.remove(output)));
        }
        self.known.extend(repeat.state.iter().copied().zip(state));
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<Vec<u64>, Fault> {
        self.enter(repeat, &repeat.init);
        let mut state = self.all(&repeat.state);
        // A faulty start excuses no earlier loop that the first test or step would need.
        loop {
            let test = self.get(repeat.head.results[0]);
            if test != Ok(1) || self.fuel == 0 {
                return state.and_then(|state| test.map(|_| state));
            }
            self.fuel -= 1;
            let next = self.all(&repeat.body.results);
            state = Ok(state.and(next)?);
            self.enter(repeat, &repeat.body.results);
        }
    }
}
