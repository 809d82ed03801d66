//! The emitter that can run every kernel on every processor: it translates legal IR to Cranelift's.
//!
//! Cranelift's optimiser is off. The compiler has already shared, simplified and hoisted, and the
//! optimiser would undo the interleaving of a vector's registers.

mod convert;
mod function;
mod mask;
mod memory;
mod scalar;
mod vector;

use accfuse_compiler::ir::Func;
use accfuse_compiler::{Error, ErrorKind, Result};
use cranelift::codegen::control::ControlPlane;
use cranelift::codegen::isa::{self, OwnedTargetIsa};
use cranelift::codegen::settings::{self, Configurable};
use cranelift::codegen::{CodegenError, Context};
use cranelift_module::{FuncId, ModuleReloc};

use crate::code::{Code, Object};

/// The most stack that a kernel may take: half of what Rust gives a thread.
const MAX_FRAME_BYTES: u32 = 1 << 20;

/// A code generator for one kind of processor.
pub struct Cranelift {
    isa: OwnedTargetIsa,
}

impl Cranelift {
    /// The generator for this processor, with all its features.
    pub fn host() -> Result<Self> {
        Self::new(cranelift_native::builder().map_err(unknown_processor)?)
    }

    /// The generator for the processor that `processor` describes.
    pub fn new(processor: isa::Builder) -> Result<Self> {
        let mut flags = settings::builder();
        for (name, value) in [
            ("opt_level", "none"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("unwind_info", "false"),
        ] {
            flags.set(name, value).map_err(Error::internal)?;
        }
        Ok(Self { isa: processor.finish(settings::Flags::new(flags)).map_err(unknown_processor)? })
    }

    /// The width of the vectors that it can translate: 128, or 0 on a processor with too few
    /// vector instructions.
    pub fn vector_bits(&self) -> u32 {
        let has =
            |name| self.isa.isa_flags().iter().any(|flag| flag.name == name && flag.as_bool() == Some(true));
        if self.isa.name() == "aarch64" || (has("has_ssse3") && has("has_sse41")) { 128 } else { 0 }
    }

    /// Translates and loads a legal kernel whose parameters are the start and end of its work.
    pub fn compile(&self, func: &Func) -> Result<Code> {
        self.load(&self.translate(func)?)
    }

    /// Loads machine code for this processor.
    pub fn load(&self, object: &Object) -> Result<Code> {
        Code::load(&self.isa, object)
    }

    /// The machine code of a legal kernel.
    pub fn translate(&self, func: &Func) -> Result<Object> {
        let mut context = Context::for_function(function::translate(func, &*self.isa)?);
        context.compile(&*self.isa, &mut ControlPlane::default()).map_err(|error| match error.inner {
            CodegenError::ImplLimitExceeded | CodegenError::CodeTooLarge => too_large(),
            other => Error::internal(format!("{other:?} in\n{func}")),
        })?;
        let buffer = &context.compiled_code().expect("it was just compiled").buffer;
        if buffer.frame_layout().is_some_and(|frame| frame.frame_to_fp_offset > MAX_FRAME_BYTES) {
            return Err(too_large());
        }
        let relocation = |reloc| ModuleReloc::from_mach_reloc(reloc, &context.func, FuncId::from_u32(0));
        Ok(Object {
            bytes: buffer.data().to_vec(),
            alignment: buffer.alignment.into(),
            relocations: buffer.relocs().iter().map(relocation).collect(),
        })
    }
}

fn unknown_processor(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NoDevice, format!("Cranelift cannot generate code for this processor: {why}"))
}

fn too_large() -> Error {
    Error::new(
        ErrorKind::Unsupported,
        "a closure keeps more values at once than a thread's stack holds; split it into several",
    )
}
