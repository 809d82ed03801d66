//! Dead code elimination. It also renumbers the values that are left, so that two functions that compute the
//! same thing in the same order are equal, and share a cache entry.

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap, packed_option::PackedOption};

use super::{Block, Func, If, Inst, Loop, LoopKind, Memory, Stage, Stmt, Value};

/// `func` without its dead code. Its parameters all stay.
pub fn prune(func: &Func) -> Func {
    let live = Liveness::of(func);
    let mut copy = Compactor { func, live, insts: PrimaryMap::new(), renamed: SecondaryMap::new() };
    let params = func.params.iter().map(|&param| copy.define(param)).collect();
    let stmts = copy.stmts(&func.body);
    let results = func.body.results.iter().map(|&result| copy.renamed(result)).collect();
    Func {
        stage: func.stage,
        insts: copy.insts,
        params,
        body: Block { stmts, results },
        scratch: func.scratch.clone(),
        callees: func.callees.clone(),
    }
}

struct Liveness<'a> {
    func: &'a Func,
    /// What a value depends on through control flow, beside its operands.
    dependencies: SecondaryMap<Value, Vec<Value>>,
    /// The stores to each private memory, which matter only once it is loaded from.
    private_stores: Vec<Vec<Value>>,
    pending: Vec<Value>,
}

impl<'a> Liveness<'a> {
    fn of(func: &'a Func) -> EntitySet<Value> {
        let private_stores = vec![Vec::new(); func.scratch.len()];
        let mut this = Self {
            func,
            dependencies: SecondaryMap::new(),
            private_stores,
            pending: func.body.results.clone(),
        };
        this.block(&func.body, &mut Vec::new());
        let mut live = EntitySet::new();
        while let Some(value) = this.pending.pop() {
            if live.insert(value) {
                this.pending.extend(func[value].args.iter().chain(&this.dependencies[value]));
                if let Some(Memory::Private(id)) = func[value].op.access().map(|access| access.memory) {
                    this.pending.append(&mut this.private_stores[id as usize]);
                }
            }
        }
        live
    }

    /// `tests` decide whether the block runs, so every effect in it depends on them.
    fn block(&mut self, block: &Block, tests: &mut Vec<Value>) {
        for stmt in &block.stmts {
            let test = match stmt {
                Stmt::Let(value) => {
                    self.effect(*value, tests);
                    continue;
                }
                Stmt::If(branch) => {
                    for (k, &output) in branch.outputs.iter().enumerate() {
                        self.dependencies[output] =
                            vec![branch.test, branch.arms[0].results[k], branch.arms[1].results[k]];
                    }
                    branch.test
                }
                Stmt::Loop(repeat) => self.repeat(repeat),
            };
            tests.push(test);
            stmt.blocks().for_each(|inner| self.block(inner, tests));
            tests.pop();
        }
    }

    fn effect(&mut self, value: Value, tests: &[Value]) {
        let op = self.func[value].op;
        if op.has_effect() {
            self.dependencies[value] = tests.to_vec();
            match op.access().map(|access| access.memory) {
                Some(Memory::Private(id)) => self.private_stores[id as usize].push(value),
                _ => self.pending.push(value),
            }
        }
    }

    fn repeat(&mut self, repeat: &Loop) -> Value {
        let test = repeat.head.results[0];
        // A fault in any state of a user's loop ends the loop. So until faults are explicit, one live state
        // keeps all the others alive: each is made to depend on the next.
        let inseparable = repeat.kind == LoopKind::User && self.func.stage < Stage::Total;
        for (k, &state) in repeat.state.iter().enumerate() {
            self.dependencies[repeat.outputs[k]] = vec![state];
            self.dependencies[state] = vec![test, repeat.init[k], repeat.body.results[k]];
            if inseparable {
                self.dependencies[state].push(repeat.state[(k + 1) % repeat.state.len()]);
            }
        }
        test
    }
}

/// Copies what is live, and numbers it afresh.
struct Compactor<'a> {
    func: &'a Func,
    live: EntitySet<Value>,
    insts: PrimaryMap<Value, Inst>,
    renamed: SecondaryMap<Value, PackedOption<Value>>,
}

impl Compactor<'_> {
    fn renamed(&self, value: Value) -> Value {
        self.renamed[value].expect("what is live is defined")
    }

    fn define(&mut self, value: Value) -> Value {
        let inst = &self.func[value];
        let args = inst.args.iter().map(|&arg| self.renamed(arg)).collect();
        let new = self.insts.push(Inst { args, ..*inst });
        self.renamed[value] = new.into();
        new
    }

    fn is_needed(&self, stmt: &Stmt) -> bool {
        let has_effect = |stmt: &Stmt| matches!(stmt, Stmt::Let(v) if self.func[*v].op.has_effect() && self.live.contains(*v));
        let mut needed = stmt.outputs().iter().any(|&output| self.live.contains(output));
        if !needed {
            stmt.blocks().for_each(|block| block.walk(&mut |inner| needed |= has_effect(inner)));
        }
        needed
    }

    fn stmts(&mut self, block: &Block) -> Vec<Stmt> {
        let mut stmts = Vec::new();
        for stmt in &block.stmts {
            if self.is_needed(stmt) {
                stmts.push(match stmt {
                    Stmt::Let(value) => Stmt::Let(self.define(*value)),
                    Stmt::If(branch) => Stmt::If(Box::new(self.branch(branch))),
                    Stmt::Loop(repeat) => Stmt::Loop(Box::new(self.repeat(repeat))),
                });
            }
        }
        stmts
    }

    fn kept(&self, values: &[Value]) -> Vec<usize> {
        (0..values.len()).filter(|&k| self.live.contains(values[k])).collect()
    }

    fn block(&mut self, block: &Block, kept: &[usize]) -> Block {
        let stmts = self.stmts(block);
        Block { stmts, results: kept.iter().map(|&k| self.renamed(block.results[k])).collect() }
    }

    fn branch(&mut self, branch: &If) -> If {
        let kept = self.kept(&branch.outputs);
        let arms = branch.arms.each_ref().map(|arm| self.block(arm, &kept));
        let outputs = kept.iter().map(|&k| self.define(branch.outputs[k])).collect();
        If { test: self.renamed(branch.test), arms, outputs }
    }

    fn repeat(&mut self, repeat: &Loop) -> Loop {
        let kept = self.kept(&repeat.state);
        Loop {
            kind: repeat.kind,
            init: kept.iter().map(|&k| self.renamed(repeat.init[k])).collect(),
            state: kept.iter().map(|&k| self.define(repeat.state[k])).collect(),
            head: self.block(&repeat.head, &[0]),
            body: self.block(&repeat.body, &kept),
            outputs: kept.iter().map(|&k| self.define(repeat.outputs[k])).collect(),
        }
    }
}
