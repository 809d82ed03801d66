//! Runs one invocation of a shader, in which every load gives 0.

use accfuse_compiler::ir::{Access, Block, Func, Op, Stmt, Value, eval};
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
    Target {
        machine: Machine::Gpu(GPU),
        limb_bits: 32,
        outlining: None,
        worth_a_variant: 1 << 16,
        ..Target::cpu(Isa::Scalar)
    }
}

/// One access that an invocation makes.
pub struct Touch {
    /// Its instruction.
    pub value: Value,
    pub access: Access,
    pub index: u64,
    /// The iteration of each loop around it. Neighbours that agree in these make it together.
    pub iterations: Vec<u32>,
}

/// The accesses of an invocation, in order. `ids` are the numbers of its workgroup, and of itself in
/// that. Missing arguments are 0.
pub fn touches(func: &Func, arguments: &[u32], ids: [u64; 2]) -> Vec<Touch> {
    let values = vec![0; func.insts.len()];
    let mut invocation =
        Invocation { func, arguments, ids, values, iterations: Vec::new(), touches: Vec::new() };
    invocation.block(&func.body);
    invocation.touches
}

struct Invocation<'f> {
    func: &'f Func,
    arguments: &'f [u32],
    ids: [u64; 2],
    values: Vec<u64>,
    iterations: Vec<u32>,
    touches: Vec<Touch>,
}

impl Invocation<'_> {
    fn get(&self, value: Value) -> u64 {
        self.values[value.as_u32() as usize]
    }

    fn set(&mut self, values: &[Value], bits: &[u64]) {
        values.iter().zip(bits).for_each(|(value, &bits)| self.values[value.as_u32() as usize] = bits);
    }

    fn block(&mut self, block: &Block) -> Vec<u64> {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => self.values[value.as_u32() as usize] = self.inst(*value),
                Stmt::If(branch) => {
                    let results = self.block(&branch.arms[usize::from(self.get(branch.test) == 0)]);
                    self.set(&branch.outputs, &results);
                }
                Stmt::Loop(repeat) => {
                    let mut state = Vec::from_iter(repeat.init.iter().map(|&value| self.get(value)));
                    for iteration in 0.. {
                        self.iterations.push(iteration);
                        self.set(&repeat.state, &state);
                        let next = (self.block(&repeat.head)[0] != 0).then(|| self.block(&repeat.body));
                        self.iterations.pop();
                        let Some(next) = next else { break };
                        state = next;
                    }
                    self.set(&repeat.outputs, &state);
                }
            }
        }
        block.results.iter().map(|&value| self.get(value)).collect()
    }

    fn inst(&mut self, value: Value) -> u64 {
        let inst = &self.func[value];
        let args = Vec::from_iter(inst.args.iter().map(|&arg| (self.func.ty(arg), self.get(arg))));
        if let Some(access) = inst.op.access() {
            self.touches.push(Touch { value, access, index: args[0].1, iterations: self.iterations.clone() });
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
