//! Runs one invocation of a shader, in which every load gives 0.

use std::collections::HashMap;

use accfuse_compiler::ir::{Block, Func, Op, Stmt, Value, eval};
use accfuse_compiler::target::{Gpu, Isa, Machine, Target};

const GPU: Gpu = Gpu {
    workgroup_size: 256,
    shared_bytes: 48 << 10,
    binding_bytes: 1 << 30,
    has_subgroups: true,
    has_component_stores: true,
    has_loop_budget: false,
    misrounds_f64: false,
};

pub fn target() -> Target {
    Target { machine: Machine::Gpu(GPU), limb_bits: 32, ..Target::cpu(Isa::Scalar) }
}

/// The byte address of each access that an invocation makes, by its instruction and in order.
/// `ids` are the numbers of its workgroup, and of itself in that. Missing arguments are 0.
pub fn addresses(func: &Func, arguments: &[u32], ids: [u64; 2]) -> HashMap<Value, Vec<u64>> {
    let mut invocation =
        Invocation { func, arguments, ids, values: HashMap::new(), addresses: HashMap::new() };
    invocation.block(&func.body);
    invocation.addresses
}

struct Invocation<'f> {
    func: &'f Func,
    arguments: &'f [u32],
    ids: [u64; 2],
    values: HashMap<Value, u64>,
    addresses: HashMap<Value, Vec<u64>>,
}

impl Invocation<'_> {
    fn block(&mut self, block: &Block) -> Vec<u64> {
        for stmt in &block.stmts {
            let results = match stmt {
                Stmt::Let(value) => vec![self.inst(*value)],
                Stmt::If(branch) => self.block(&branch.arms[usize::from(self.values[&branch.test] == 0)]),
                Stmt::Loop(repeat) => {
                    let mut state = Vec::from_iter(repeat.init.iter().map(|value| self.values[value]));
                    loop {
                        self.values.extend(repeat.state.iter().copied().zip(state.clone()));
                        if self.block(&repeat.head)[0] == 0 {
                            break state;
                        }
                        state = self.block(&repeat.body);
                    }
                }
            };
            self.values.extend(stmt.outputs().iter().copied().zip(results));
        }
        block.results.iter().map(|value| self.values[value]).collect()
    }

    fn inst(&mut self, value: Value) -> u64 {
        let inst = &self.func[value];
        let args = Vec::from_iter(inst.args.iter().map(|arg| (self.func.ty(*arg), self.values[arg])));
        if let Some(access) = inst.op.access() {
            self.addresses
                .entry(value)
                .or_default()
                .push(args[0].1 * u64::from(access.stride) + u64::from(access.offset));
        }
        let word = |word: u32| u64::from(self.arguments.get(word as usize).copied().unwrap_or(0));
        match inst.op {
            Op::GroupId => self.ids[0],
            Op::LocalId => self.ids[1],
            Op::Argument(first) => (word(first) | word(first + 1) << 32) & inst.ty.mask(),
            op => eval(op, inst.ty, &args).unwrap_or(0),
        }
    }
}
