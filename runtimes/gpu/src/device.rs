//! The GPU as the executor sees it.

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::Variant;
use accfuse_compiler::schedule::gpu::Phased;
use accfuse_compiler::schedule::routine::Routine;
use accfuse_compiler::status::Status;
use accfuse_compiler::target::Target;
use accfuse_runtime::{
    Column, Counters, Device, DiskCache, HostPool, Input, KernelRun, PhasedLaunch, RoutineRun,
};
use smallvec::SmallVec;

use crate::adapter::Description;
use crate::code::Code;
use crate::column::GpuColumn;
use crate::context::Context;
use crate::launch::{FaultFlag, PassRunner};
use crate::limits::Limits;
use crate::routine::RoutineCode;

/// One wgpu device.
pub struct GpuDevice {
    name: String,
    pub context: Arc<Context>,
}

impl GpuDevice {
    pub fn new(
        device: wgpu::Device,
        queue: wgpu::Queue,
        limits: Limits,
        budget: Option<u64>,
        disk: DiskCache,
    ) -> Result<Self> {
        let name = Description::of_device(&device).name();
        let mut context = Context::new(device, queue, limits, budget)?;
        context.disk = disk;
        Ok(Self { name, context: context.into() })
    }
}

impl Drop for GpuDevice {
    fn drop(&mut self) {
        self.context.close();
    }
}

impl Device for GpuDevice {
    type Code = Code;
    type Routine = RoutineCode;
    /// The routine, and its arguments.
    type Phased = (Arc<RoutineCode>, Vec<u64>);
    type Buffer = GpuColumn;
    type FaultFlag = FaultFlag;

    fn name(&self) -> &str {
        &self.name
    }

    fn target(&self) -> &Target {
        &self.context.limits.target
    }

    fn counters(&self) -> &Counters {
        &self.context.counters
    }

    fn memory_budget(&self) -> u64 {
        self.context.memory_budget()
    }

    fn host(&self) -> &HostPool {
        &self.context.host
    }

    fn disk(&self) -> &DiskCache {
        &self.context.disk
    }

    fn compile(&self, variant: &Variant) -> Result<Code> {
        self.check_room_to_compile(variant)?;
        Code::new(&self.context, variant)
    }

    fn describe(&self, code: &Code) -> String {
        format!("naga, workgroups of {}\n{}", code.schedule.workgroup_size(), code.schedule.describe())
    }

    fn assembly(&self, variant: &Variant) -> Result<String> {
        Code::wgsl(&self.context, variant)
    }

    fn upload(&self, ty: Type, bytes: &[u8]) -> Result<Option<Arc<Column>>> {
        Ok(Some(self.seal(GpuColumn::upload(&self.context, ty, bytes)?)))
    }

    fn allocate(&self, ty: Type, count: u64) -> Result<GpuColumn> {
        GpuColumn::allocate(&self.context, ty, count)
    }

    fn run(&self, pass: &KernelRun<Self>, outputs: &mut [GpuColumn]) -> Result<Option<Status>> {
        let typed = pass.code.schedule.column_types().zip(pass.inputs);
        let inputs: SmallVec<[_; 4]> =
            typed.map(|(ty, input)| GpuColumn::of(&self.context, ty, input)).collect::<Result<_>>()?;
        let columns: SmallVec<[_; 8]> = inputs.iter().map(Arc::as_ref).chain(&*outputs).collect();
        PassRunner::new(&self.context, pass).run(&columns)
    }

    fn take_fault_flag(&self, fault_flag: &FaultFlag) -> Result<bool> {
        fault_flag.take(&self.context)
    }

    fn start(&self) -> Result<()> {
        self.context.submit()
    }

    fn finish(&self) -> Result<()> {
        self.context.finish()
    }

    fn compile_routine(&self, routine: Routine) -> Result<RoutineCode> {
        Ok(RoutineCode::new(&self.context, routine))
    }

    fn routine_assembly(&self, routine: Routine) -> Result<String> {
        RoutineCode::new(&self.context, routine).wgsl(&self.context)
    }

    fn run_routine(&self, code: &RoutineCode, run: RoutineRun<Self>) -> Result<()> {
        code.run(&self.context, run)
    }

    fn prepare_phases(&self, launch: &PhasedLaunch<Self>) -> Result<Option<Self::Phased>> {
        let &PhasedLaunch { phases, rows, launches, codes, input_lens, routine } = launch;
        let launches = Vec::from_iter(launches.iter().zip(codes.iter().map(|code| &code.schedule)));
        let most_units = u64::from(self.context.limits.most_groups).pow(2);
        let found = Phased::of(phases, rows, &launches, input_lens, self.target());
        let fitting = found.filter(|(_, arguments)| arguments[Routine::UNITS] <= most_units);
        fitting.map(|(phased, arguments)| Ok((routine(phased)?, arguments))).transpose()
    }

    fn phased_assembly(&self, (code, _): &Self::Phased) -> Option<Result<String>> {
        Some(code.wgsl(&self.context))
    }

    fn run_phases(
        &self,
        (code, arguments): &Self::Phased,
        inputs: &[Input],
        outputs: &mut [GpuColumn],
    ) -> Result<bool> {
        let run = RoutineRun { arguments, inputs, outputs, overwritten: None, between: None };
        code.run(&self.context, run).map(|()| true)
    }

    fn reclaim(&self, ty: Type, column: &mut Column) -> Option<GpuColumn> {
        column.take_device(|copy: &GpuColumn| copy.serves(&self.context, ty) && copy.is_private())
    }

    fn seal(&self, buffer: GpuColumn) -> Arc<Column> {
        Column::on_device(Arc::new(buffer))
    }
}
