//! Counts the bank conflicts of transforms, by running one workgroup of each pass on zeros.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use accfuse_compiler::gpu_routine;
use accfuse_compiler::ir::{Access, Func, Memory, Type};
use accfuse_compiler::kernel::{Assumptions, Kernel, Variant};
use accfuse_compiler::schedule::gpu::RoutineSchedule;
use accfuse_compiler::status::Reporting;
use accfuse_compiler::transform::{Domain, Recipe, Request, Transform};
use accfuse_simulator::{Touch, target, touches};

/// How many turns the banks take, on average, for the neighbours that could be served in one.
fn mean_turns(func: &Func, invocations: u32, argument_words: u32, bytes: u32) -> f64 {
    let (mut accesses, neighbours) = (HashMap::<_, BTreeSet<u64>>::new(), u64::from(128 / bytes.min(16)));
    for id in 0..invocations.into() {
        // There are units and rows enough, and the dispatch starts at unit 0.
        for touch in touches(func, &vec![[64, 0]; argument_words as usize / 2].concat(), [0, id]) {
            let Touch {
                value,
                access: Access { memory: Memory::Shared(_), stride, offset, .. },
                index,
                iterations,
            } = touch
            else {
                continue;
            };
            let word = (index * u64::from(stride) + u64::from(offset)) / 4;
            accesses.entry((id / neighbours, value, iterations)).or_default().insert(word);
        }
    }
    let in_bank = |words: &BTreeSet<u64>, bank| words.iter().filter(|&word| word % 32 == bank).count();
    let turns = accesses.values().filter_map(|words| (0..32).map(|bank| in_bank(words, bank)).max());
    turns.sum::<usize>() as f64 / accesses.len() as f64
}

#[test]
fn complex_transforms_have_no_bank_conflicts() {
    let target = target();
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
        let transform = Transform {
            domain: Domain::Complex,
            is_inverse: false,
            is_reversed: [false; 2],
            is_down_columns: false,
        };
        let request = Request {
            transforms: vec![transform; count].into(),
            len,
            is_batch: true,
            side_by_side: None,
            kernels: vec![copy; count + 1].into(),
        };
        for step in Recipe::new(&request, &target).unwrap().0.steps {
            let (team, columns) =
                (step.routine.team_size, step.routine.inputs.len() + step.routine.outputs.len());
            let words = 2 * step.routine.argument_count as u32;
            let plain = mean_turns(&step.routine.func, team, words, ty.bytes());
            let schedule = RoutineSchedule::new(step.routine, &target);
            let dispatch = schedule.dispatch(&[1], &vec![1; columns], None, 1).unwrap();
            let turns =
                mean_turns(&gpu_routine(&schedule, &dispatch.layout).unwrap(), team, words, ty.bytes());
            assert!(turns == 1.0, "{len}: {turns} turns, and {plain} unpermuted");
        }
    }
}
