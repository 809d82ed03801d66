//! Collects the shaders of a program from a simulated GPU that runs none, and has RADV compile each once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use accfuse::Backend;
use accfuse_benches::Result;
use accfuse_compiler::ir::{Func, Inst, Op};
use accfuse_compiler::schedule::gpu::{Dispatch, Layout};
use accfuse_gpu::emit::{self, Interface};
use accfuse_simulator::{Driver, Shader};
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

/// Lowered shaders, each with the size of its workgroups.
#[derive(Default)]
struct Collector(Mutex<Vec<(Func, u32)>>);

impl Driver for Collector {
    fn compile(&self, shader: Shader, layout: &Layout) {
        let (new, mut all) = ((shader.lowered(layout), shader.workgroup_size()), self.0.lock().unwrap());
        if !all.contains(&new) {
            all.push(new);
        }
    }

    fn run(&self, shader: Shader, dispatch: &Dispatch, _: &[&[u8]], outputs: &mut [&mut [u8]]) {
        // A kernel has been seen already. Zeros end the loops that read results.
        if matches!(shader, Shader::Routine(_)) {
            self.compile(shader, &dispatch.layout);
        }
        outputs.iter_mut().for_each(|output| output.fill(0));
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
    pub fn statistics(&mut self, program: impl FnOnce(&Backend) -> Result<()>) -> Result<Vec<Statistics>> {
        let collector = Arc::new(Collector::default());
        let outcome =
            program(&accfuse_simulator::backend(accfuse_simulator::target(), u32::MAX, collector.clone()));
        let shaders = std::mem::take(&mut *collector.0.lock().unwrap());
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
