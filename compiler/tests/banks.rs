//! Counts the bank conflicts of transforms, by running one workgroup of each pass on zeros.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use accfuse_compiler::ir::{Block, Func, Memory, Op, Stmt, Type, Value, eval};
use accfuse_compiler::kernel::{Assumptions, Kernel, Variant};
use accfuse_compiler::schedule::gpu::RoutineSchedule;
use accfuse_compiler::status::Reporting;
use accfuse_compiler::target::{Gpu, Isa, Machine, Target};
use accfuse_compiler::transform::{Domain, Recipe, Request, Transform};

const GPU: Gpu = Gpu {
    workgroup_size: 256,
    shared_bytes: 48 << 10,
    binding_bytes: 1 << 30,
    has_subgroups: true,
    has_component_stores: true,
    has_loop_budget: false,
    misrounds_f64: false,
};

struct Invocation<'f> {
    func: &'f Func,
    id: u64,
    /// The words of the routine's arguments. Those after them say that the dispatch starts at unit 0.
    argument_words: u32,
    values: HashMap<Value, u64>,
    /// The word of each access to shared memory, by its instruction and in order.
    words: HashMap<Value, Vec<u64>>,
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
        if let Some(access) = inst.op.access().filter(|access| matches!(access.memory, Memory::Shared(_))) {
            self.words.entry(value).or_default().push(args[0].1 * u64::from(access.stride) / 4);
        }
        match inst.op {
            Op::LocalId => self.id,
            // There are units and rows enough.
            Op::Argument(word) if word < self.argument_words => 64,
            op => eval(op, inst.ty, &args).unwrap_or(0),
        }
    }
}

/// How many turns the banks take, on average, for the neighbours that could be served in one.
fn mean_turns(func: &Func, invocations: u32, argument_words: u32, bytes: u32) -> f64 {
    let (mut accesses, neighbours) = (HashMap::<_, BTreeSet<u64>>::new(), u64::from(128 / bytes.min(16)));
    for id in 0..invocations.into() {
        let mut invocation =
            Invocation { func, id, argument_words, values: HashMap::new(), words: HashMap::new() };
        invocation.block(&func.body);
        for (value, words) in invocation.words {
            for (time, word) in words.into_iter().enumerate() {
                accesses.entry((id / neighbours, value, time)).or_default().insert(word);
            }
        }
    }
    let in_bank = |words: &BTreeSet<u64>, bank| words.iter().filter(|&word| word % 32 == bank).count();
    let turns = accesses.values().filter_map(|words| (0..32).map(|bank| in_bank(words, bank)).max());
    turns.sum::<usize>() as f64 / accesses.len() as f64
}

#[test]
fn complex_transforms_have_no_bank_conflicts() {
    let target = Target { machine: Machine::Gpu(GPU), limb_bits: 32, ..Target::cpu(Isa::Scalar) };
    let (single, double) = (Type::record(Type::F32, 2), Type::record(Type::F64, 2));
    let lone = [256, 1024, 4096, 1 << 18].map(|len| (single, len, 1));
    for (ty, len, count) in
        lone.into_iter().chain([(double, 1024, 1), (single, 4096, 2), (single, 1 << 18, 2)])
    {
        let copy = Variant {
            kernel: Arc::new(Kernel::copy(ty)),
            assumptions: Assumptions::new(true, Default::default()),
            reporting: Reporting::Fast,
        };
        let transform = Transform { domain: Domain::Complex, is_inverse: false, is_reversed: [false; 2] };
        let request = Request {
            transforms: vec![transform; count].into(),
            len,
            is_batch: true,
            kernels: vec![copy; count + 1].into(),
        };
        for step in Recipe::new(&request, &target).unwrap().0.steps {
            let (team, columns) =
                (step.routine.team_size, step.routine.inputs.len() + step.routine.outputs.len());
            let words = 2 * step.routine.argument_count as u32;
            let plain = mean_turns(&step.routine.func, team, words, ty.bytes());
            let schedule = RoutineSchedule::new(step.routine, &target);
            let dispatch = schedule.dispatch(&[1], &vec![1; columns], None, 1).unwrap();
            let turns = mean_turns(&schedule.lower(&dispatch.layout).unwrap(), team, words, ty.bytes());
            assert!(turns == 1.0, "{len}: {turns} turns, and {plain} unpermuted");
        }
    }
}
