//! A GPU that computes nothing. It follows one workgroup of each dispatch, and counts what that touches.
//!
//! It follows a shader before its loads are widened, so that only the elements that are wanted count as needed.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use accfuse::{Args, Arrays, Backend};
use accfuse_compiler::Result;
use accfuse_compiler::ir::{Func, Memory, Stmt, Type};
use accfuse_compiler::kernel::Variant;
use accfuse_compiler::schedule::gpu::{Dispatch, Launch, Phased, RoutineSchedule, Schedule};
use accfuse_compiler::schedule::routine::Routine;
use accfuse_compiler::status::Status;
use accfuse_compiler::target::Target;
use accfuse_runtime::{
    Column, Counters, Device, Executor, HostBuffer, HostPool, Input, KernelRun, PhasedLaunch, RoutineRun,
};

use crate::invocation::{Touch, target, touches};

const SECTOR_BYTES: u64 = 32;
const WARP: u64 = 32;
const MOST_GROUPS: u32 = 65_535;

/// What a call does to the memory of the device, if every workgroup does as the one in the middle.
#[derive(Debug, Default, Clone, Copy)]
pub struct Traffic {
    /// The sectors that 32 neighbouring invocations touch in each step, and the fewest that would hold
    /// those bytes. A step is the accesses to one array in a stretch of straight code.
    pub sectors: u64,
    pub least_sectors: u64,
    pub bytes_loaded: u64,
    pub bytes_stored: u64,
}

/// That of one call of a function.
pub fn traffic<A: Arrays, R: Arrays>(f: impl FnOnce(A) -> R, args: impl Args<A>) -> Traffic {
    let (counters, host, traffic) = (Counters::default(), HostPool::new(None), Mutex::default());
    let executor = Executor::new(Counter { target: target(), counters, host, traffic }, 64);
    Backend::__from_runtime(executor.clone()).run1(f).unwrap().call(args).unwrap();
    *executor.device().traffic.lock().unwrap()
}

struct Counter {
    target: Target,
    counters: Counters,
    host: HostPool,
    traffic: Mutex<Traffic>,
}

impl Counter {
    fn follow(&self, func: &Func, dispatch: &Dispatch, invocations: u32) {
        let (mut stretches, mut stretch) = (HashMap::new(), 0);
        func.body.walk(&mut |stmt| match stmt {
            Stmt::Let(value) => _ = stretches.insert(*value, stretch),
            _ => stretch += 1,
        });
        let groups = u64::from(dispatch.groups[0] * dispatch.groups[1]);
        let (mut steps, mut traffic) = (HashMap::<_, BTreeSet<u64>>::new(), self.traffic.lock().unwrap());
        for id in 0..invocations.into() {
            for Touch { value, access, index, iterations } in
                touches(func, &dispatch.arguments, [(groups - 1) / 2, id])
            {
                let (size, start) = (u64::from(func.ty(value).bytes()), index * u64::from(access.stride));
                match access.memory {
                    Memory::Input(_) => traffic.bytes_loaded += groups * size,
                    Memory::Output(_) => traffic.bytes_stored += groups * size,
                    _ => continue,
                }
                let start = start + u64::from(access.offset);
                let bytes = start..start + size;
                steps
                    .entry((id / WARP, access.memory, stretches[&value], iterations))
                    .or_default()
                    .extend(bytes);
            }
        }
        for bytes in steps.values() {
            let sectors = BTreeSet::from_iter(bytes.iter().map(|byte| byte / SECTOR_BYTES));
            traffic.sectors += groups * sectors.len() as u64;
            traffic.least_sectors += groups * (bytes.len() as u64).div_ceil(SECTOR_BYTES);
        }
    }
}

/// The elements in each column.
fn lens(types: impl Iterator<Item = Type>, inputs: &[Input], outputs: &[HostBuffer]) -> Vec<u64> {
    let sizes =
        inputs.iter().map(Input::size).chain(outputs.iter().map(|output| output.bytes().len() as u64));
    types.zip(sizes).map(|(ty, size)| size / u64::from(ty.bytes())).collect()
}

impl Device for Counter {
    type Code = Schedule;
    type Routine = RoutineSchedule;
    type Phased = (Arc<RoutineSchedule>, Vec<u64>);
    type Buffer = HostBuffer;
    type FaultFlag = ();

    fn name(&self) -> &str {
        "gpu (counted)"
    }

    fn target(&self) -> &Target {
        &self.target
    }

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn host(&self) -> &HostPool {
        &self.host
    }

    fn compile(&self, variant: &Variant) -> Result<Schedule> {
        Ok(Schedule::new(variant, &self.target))
    }

    fn describe(&self, schedule: &Schedule) -> String {
        schedule.describe()
    }

    fn assembly(&self, variant: &Variant) -> Result<String> {
        Ok(variant.kernel.to_string())
    }

    fn upload(&self, _: Type, _: &[u8]) -> Result<Option<Arc<Column>>> {
        Ok(None)
    }

    fn allocate(&self, ty: Type, count: u64) -> Result<HostBuffer> {
        Ok(HostBuffer::adopt(vec![0u8; count as usize * ty.bytes() as usize]))
    }

    fn run(&self, run: &KernelRun<Self>, outputs: &mut [HostBuffer]) -> Result<Option<Status>> {
        let (schedule, lens) = (run.code, &lens(run.code.column_types(), run.inputs, outputs));
        let launch =
            &Launch { indices: run.indices, arguments: run.arguments, lens, most_groups: MOST_GROUPS };
        for dispatch in
            schedule.dispatches(launch, 0..schedule.workload(launch).units).expect("it can be bound")
        {
            self.follow(&schedule.build(), &dispatch, schedule.workgroup_size());
        }
        Ok(None)
    }

    fn compile_routine(&self, routine: Routine) -> Result<RoutineSchedule> {
        Ok(RoutineSchedule::new(routine, &self.target))
    }

    fn routine_assembly(&self, routine: Routine) -> Result<String> {
        Ok(routine.func.to_string())
    }

    fn run_routine(&self, schedule: &RoutineSchedule, run: RoutineRun<Self>) -> Result<()> {
        let Routine { inputs, outputs, team_size, .. } = &schedule.routine;
        let written = run.between.as_deref().map_or(&*run.outputs, std::slice::from_ref);
        let lens = lens(inputs.iter().chain(outputs).copied(), run.inputs, written);
        let dispatch = schedule.dispatch(run.arguments, &lens, None, MOST_GROUPS)?;
        self.follow(&schedule.routine.func, &dispatch, *team_size);
        Ok(())
    }

    fn prepare_phases(&self, launch: &PhasedLaunch<Self>) -> Result<Option<Self::Phased>> {
        let launches = Vec::from_iter(launch.launches.iter().zip(launch.codes.iter().map(Arc::as_ref)));
        let found = Phased::of(launch.phases, launch.rows, &launches, launch.input_lens, &self.target);
        found.map(|(phased, arguments)| Ok(((launch.routine)(phased)?, arguments))).transpose()
    }

    fn run_phases(
        &self,
        (routine, arguments): &Self::Phased,
        inputs: &[Input],
        outputs: &mut [HostBuffer],
    ) -> Result<bool> {
        let run = RoutineRun { arguments, inputs, outputs, overwritten: None, between: None };
        self.run_routine(routine, run).map(|()| true)
    }

    fn reclaim(&self, _: Type, _: &mut Column) -> Option<HostBuffer> {
        None
    }

    fn seal(&self, buffer: HostBuffer) -> Arc<Column> {
        Column::on_host(buffer)
    }
}
