//! Runs a function whose values fit 64 bits, so that a pass can be tested with no backend.

use accfuse_compiler::ir::{Block, Func, Memory, Op, Stmt, Value, eval};
use accfuse_compiler::target::{Gpu, Isa, Machine as Kind, Target};
use cranelift_entity::EntityRef;

/// A CPU, a GPU with 64-bit integers, and one without.
#[allow(dead_code, reason = "not every test lowers for several targets")]
pub fn targets() -> [Target; 3] {
    let limits = Gpu {
        workgroup_size: 64,
        shared_bytes: 1 << 14,
        binding_bytes: 1 << 27,
        has_subgroups: false,
        has_component_stores: false,
        has_dynamic_barriers: true,
        has_loop_budget: true,
        misrounds_f64: true,
    };
    let gpu =
        Target { machine: Kind::Gpu(limits), limb_bits: 32, outlining: None, ..Target::cpu(Isa::Scalar) };
    [Target::cpu(Isa::Scalar), gpu.clone(), Target { int_bits: 32, ..gpu }]
}

/// The bits of the results of `func`, given those of its parameters.
pub fn run(func: &Func, args: &[u64]) -> Vec<u64> {
    let scratch = func.scratch.iter().map(|&bytes| vec![0xa5; bytes as usize]).collect();
    let mut machine = Machine { func, values: vec![0; func.insts.len()], scratch };
    machine.assign(&func.params, args);
    machine.block(&func.body)
}

struct Machine<'a> {
    func: &'a Func,
    values: Vec<u64>,
    scratch: Vec<Vec<u8>>,
}

impl Machine<'_> {
    fn assign(&mut self, values: &[Value], bits: &[u64]) {
        assert_eq!(values.len(), bits.len());
        values.iter().zip(bits).for_each(|(value, &bits)| self.values[value.index()] = bits);
    }

    fn read(&self, values: &[Value]) -> Vec<u64> {
        values.iter().map(|value| self.values[value.index()]).collect()
    }

    fn block(&mut self, block: &Block) -> Vec<u64> {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => self.values[value.index()] = self.inst(*value),
                Stmt::If(branch) => {
                    let results =
                        self.block(&branch.arms[usize::from(self.values[branch.test.index()] == 0)]);
                    self.assign(&branch.outputs, &results);
                }
                Stmt::Loop(repeat) => {
                    let mut state = self.read(&repeat.init);
                    for step in 0.. {
                        assert!(step < 1 << 20, "a loop does not end in {}", self.func);
                        self.assign(&repeat.state, &state);
                        if self.block(&repeat.head) == [0] {
                            break;
                        }
                        state = self.block(&repeat.body);
                    }
                    self.assign(&repeat.outputs, &state);
                }
            }
        }
        self.read(&block.results)
    }

    fn inst(&mut self, value: Value) -> u64 {
        let inst = &self.func[value];
        let args: smallvec::SmallVec<[_; 4]> =
            inst.args.iter().map(|&arg| (self.func.ty(arg), self.values[arg.index()])).collect();
        let Some(access) = inst.op.access() else {
            return eval(inst.op, inst.ty, &args).unwrap_or_else(|| panic!("cannot evaluate {inst:?}"));
        };
        let Memory::Private(id) = access.memory else { panic!("cannot reach {access:?}") };
        let start = args[0].1 as usize * usize::from(access.stride) + usize::from(access.offset);
        let bytes = &mut self.scratch[id as usize][start..][..inst.ty.bytes() as usize];
        if matches!(inst.op, Op::Store(_)) {
            bytes.copy_from_slice(&args[1].1.to_le_bytes()[..bytes.len()]);
        }
        bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }
}
