//! Collects the shaders of a program from a simulated GPU, and has RADV compile each once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use accfuse::Backend;
use accfuse_benches::Result;
use accfuse_compiler::ir::{Func, Inst, Op};
use accfuse_compiler::schedule::gpu::{Dispatch, Layout};
use accfuse_gpu::emit::{self, Interface};
use accfuse_simulator::{Driver, Shader, Shuffled};
use naga::back::spv;
use naga::valid::{ValidationFlags, Validator};

use crate::radv::{IMMEDIATE_BYTES, Radv};

/// What RADV says of one shader.
#[derive(Clone, Copy)]
pub struct Statistics {
    /// Vector registers.
    pub registers: u64,
    /// Vector registers that go to memory.
    pub spills: u64,
    /// Scalar registers that go to the lanes of a vector one.
    pub scalar_spills: u64,
    pub instructions: u64,
}

/// Enough workgroups for the checks that a program makes of its arguments, and few enough to simulate.
const CHECKING_GROUPS: u32 = 4;

/// A driver that runs dispatches of up to `most_groups` workgroups, and gives zeros for the others.
struct Collector {
    /// Lowered, each with the size of its workgroups.
    shaders: Mutex<Vec<(Func, u32)>>,
    most_groups: u32,
}

impl Collector {
    /// The shaders that `program` has needed, and how it ended.
    fn collect(program: impl Fn(&Backend) -> Result<()>, most_groups: u32) -> (Vec<(Func, u32)>, Result<()>) {
        let collector = Arc::new(Self { shaders: Mutex::default(), most_groups });
        let outcome =
            program(&accfuse_simulator::backend(accfuse_simulator::target(), u32::MAX, collector.clone()));
        (std::mem::take(&mut *collector.shaders.lock().unwrap()), outcome)
    }
}

impl Driver for Collector {
    fn compile(&self, shader: Shader, layout: &Layout) {
        let (new, mut all) =
            ((shader.lowered(layout), shader.workgroup_size()), self.shaders.lock().unwrap());
        if !all.contains(&new) {
            all.push(new);
        }
    }

    fn run(&self, shader: Shader, dispatch: &Dispatch, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) {
        // A kernel has been seen already.
        if matches!(shader, Shader::Routine(_)) {
            self.compile(shader, &dispatch.layout);
        }
        if dispatch.groups[0] * dispatch.groups[1] <= self.most_groups {
            Shuffled::new(32, 1).run(shader, dispatch, inputs, outputs);
        } else {
            outputs.iter_mut().for_each(|output| output.fill(0));
        }
    }
}

pub struct Compiler {
    pub radv: Radv,
    known: HashMap<(Func, u32), Statistics>,
}

impl Compiler {
    pub fn open() -> Result<Self> {
        Ok(Self { radv: Radv::open()?, known: HashMap::new() })
    }

    /// Those of each shader that `program` needs. There is at least one.
    pub fn statistics(&mut self, program: impl Fn(&Backend) -> Result<()>) -> Result<Vec<Statistics>> {
        // Zeros cost nothing, and end the loops that read results. But they fail a program's own checks.
        let (shaders, outcome) = match Collector::collect(&program, 0) {
            (_, Err(error)) if error.is::<accfuse::Error>() => Collector::collect(&program, CHECKING_GROUPS),
            collected => collected,
        };
        match outcome {
            Err(error) if shaders.is_empty() || error.is::<accfuse::Error>() => Err(error),
            Ok(()) if shaders.is_empty() => Err("it has no shader".into()),
            // A benchmark finds its results wrong, but only after it has called its program.
            _ => shaders.into_iter().map(|shader| self.of_shader(shader)).collect(),
        }
    }

    fn of_shader(&mut self, shader: (Func, u32)) -> Result<Statistics> {
        if let Some(&known) = self.known.get(&shader) {
            return Ok(known);
        }
        let (func, workgroup_size) = (&shader.0, shader.1);
        let end = |inst: &Inst| if let Op::Argument(word) = inst.op { word + inst.ty.bytes() / 4 } else { 0 };
        let argument_words = func.insts.values().map(end).max().unwrap_or(0);
        let has_immediates = 4 * argument_words <= IMMEDIATE_BYTES;
        let interface = Interface {
            workgroup_size,
            argument_words,
            has_immediates,
            has_word_pairs: true,
            needs_detours: false,
        };
        let emit::Shader { module, bindings } = emit::module(func, &interface)?;
        let options = spv::Options {
            lang_version: (1, 3),
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
            force_loop_bounding: func.body.has_user_loop(),
            emit_int_div_checks: false,
            ..Default::default()
        };
        let info = Validator::new(ValidationFlags::all(), spv::supported_capabilities()).validate(&module)?;
        let spirv = spv::write_vec(&module, &info, &options, None)?;
        // SAFETY: naga has validated the module, and its bindings are these.
        #[allow(unsafe_code)]
        let all = unsafe { self.radv.statistics(&spirv, bindings.len() as u32, !has_immediates)? };
        let get = |name: &str| all.get(name).copied().ok_or(format!("RADV has no statistic {name:?}"));
        let statistics = Statistics {
            registers: get("VGPRs")?,
            spills: get("Spilled VGPRs")?,
            scalar_spills: get("Spilled SGPRs")?,
            instructions: get("Instructions")?,
        };
        self.known.insert(shader, statistics);
        Ok(statistics)
    }
}
