//! The device of a simulated GPU. Its columns are on the host, in one piece each.

use std::sync::Arc;

use accfuse::Backend;
use accfuse_compiler::ir::{Func, Type};
use accfuse_compiler::kernel::Variant;
use accfuse_compiler::schedule::gpu::{Dispatch, Launch, Layout, Phased, RoutineSchedule, Schedule};
use accfuse_compiler::schedule::routine::Routine;
use accfuse_compiler::status::Status;
use accfuse_compiler::target::Target;
use accfuse_compiler::{Result, gpu_kernel, gpu_routine};
use accfuse_runtime::{
    Column, Counters, Device, Executor, HostBuffer, HostPool, Input, KernelRun, PhasedLaunch, RoutineRun,
};

const MOST_GROUPS: u32 = 65_535;

/// What becomes of the dispatches of a [`backend`].
pub trait Driver: Send + Sync + 'static {
    /// Sees each kernel that is compiled, with the layout that it usually has.
    fn compile(&self, _: Shader, _: &Layout) {}

    /// Gets each dispatch, and need not run it. Its columns are the inputs and then the outputs.
    fn run(&self, shader: Shader, dispatch: &Dispatch, inputs: &[&[u8]], outputs: &mut [&mut [u8]]);
}

/// The code of a dispatch.
#[derive(Clone, Copy)]
pub enum Shader<'a> {
    /// The shader of a kernel.
    Kernel(&'a Schedule),
    /// The shader of a routine.
    Routine(&'a RoutineSchedule),
}

impl Shader<'_> {
    /// The invocations in a workgroup.
    pub fn workgroup_size(self) -> u32 {
        match self {
            Self::Kernel(schedule) => schedule.workgroup_size(),
            Self::Routine(schedule) => schedule.routine.team_size,
        }
    }

    /// The code before its loads are widened, and before it is lowered.
    pub fn scheduled(self) -> Func {
        match self {
            Self::Kernel(schedule) => schedule.build(),
            Self::Routine(schedule) => schedule.routine.func.clone(),
        }
    }

    /// The code as an emitter gets it.
    pub fn lowered(self, layout: &Layout) -> Func {
        match self {
            Self::Kernel(schedule) => gpu_kernel(schedule, layout).map(|(func, _)| func),
            Self::Routine(schedule) => gpu_routine(schedule, layout),
        }
        .expect("it can be lowered")
    }
}

/// A backend that compiles for `target`, and gives each launch to `driver` in slices of so many workgroups.
pub fn backend(target: Target, slice: u32, driver: Arc<dyn Driver>) -> Backend {
    let device =
        Simulated { target, slice, driver, counters: Counters::default(), host: HostPool::new(None) };
    Backend::__from_runtime(Executor::new(device, 64))
}

struct Simulated {
    target: Target,
    slice: u32,
    driver: Arc<dyn Driver>,
    counters: Counters,
    host: HostPool,
}

/// The bytes of the columns of a launch, and the number of elements in each.
struct Columns<'a> {
    inputs: Vec<&'a [u8]>,
    outputs: Vec<&'a mut [u8]>,
    lens: Vec<u64>,
}

impl<'a> Columns<'a> {
    fn new(
        types: impl Iterator<Item = Type>,
        inputs: &'a [Input],
        outputs: &'a mut [HostBuffer],
    ) -> Result<Self> {
        let inputs: Vec<_> = inputs.iter().map(Input::bytes).collect::<Result<_>>()?;
        let outputs = Vec::from_iter(outputs.iter_mut().map(HostBuffer::bytes_mut));
        let sizes = inputs.iter().map(|bytes| bytes.len()).chain(outputs.iter().map(|bytes| bytes.len()));
        let lens = types.zip(sizes).map(|(ty, size)| size as u64 / u64::from(ty.bytes())).collect();
        Ok(Self { inputs, outputs, lens })
    }
}

impl Device for Simulated {
    type Code = Schedule;
    type Routine = RoutineSchedule;
    type Phased = (Arc<RoutineSchedule>, Vec<u64>);
    type Buffer = HostBuffer;
    type FaultFlag = ();

    fn name(&self) -> &str {
        "gpu (simulated)"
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
        let schedule = Schedule::new(variant, &self.target);
        self.driver.compile(Shader::Kernel(&schedule), &schedule.common_layout().expect("it can be bound"));
        Ok(schedule)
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
        self.host.allocate(count as usize * ty.bytes() as usize)
    }

    fn run(&self, run: &KernelRun<Self>, outputs: &mut [HostBuffer]) -> Result<Option<Status>> {
        let Columns { inputs, mut outputs, lens } =
            Columns::new(run.code.column_types(), run.inputs, outputs)?;
        let launch =
            &Launch { indices: run.indices, arguments: run.arguments, lens: &lens, most_groups: MOST_GROUPS };
        let workload = run.code.workload(launch);
        let slice = workload.units_per_group * u64::from(self.slice);
        for start in (0..workload.units).step_by(slice as usize) {
            let dispatches = run.code.dispatches(launch, start..workload.units.min(start + slice));
            for dispatch in dispatches.expect("it can be bound") {
                self.driver.run(Shader::Kernel(run.code), &dispatch, &inputs, &mut outputs);
            }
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
        let types = schedule.routine.inputs.iter().chain(&schedule.routine.outputs).copied();
        let (overwritten, mut inputs) =
            (run.overwritten, Vec::from_iter(run.inputs.iter().map(Input::reborrow)));
        let before = overwritten.map(|_| run.outputs[0].bytes().to_vec());
        if let (Some(input), Some(bytes)) = (overwritten, &before) {
            inputs[input] = Input::Borrowed(bytes);
        }
        let written = run.between.map_or(run.outputs, std::slice::from_mut);
        let Columns { inputs, mut outputs, lens } = Columns::new(types, &inputs, written)?;
        let dispatch = schedule.dispatch(run.arguments, &lens, None, MOST_GROUPS)?;
        self.driver.run(Shader::Routine(schedule), &dispatch, &inputs, &mut outputs);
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
