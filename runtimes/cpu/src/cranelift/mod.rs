//! The emitter that can run every kernel on every processor: it translates legal IR to Cranelift's.
//!
//! Cranelift's optimiser is off. The compiler has already done CSE, simplification and loop-invariant code
//! motion, and the optimiser would undo the interleaving of a vector's registers.

mod convert;
mod function;
mod kept;
mod mask;
mod memory;
mod scalar;
mod vector;

use accfuse_compiler::ir::Func;
use accfuse_compiler::target::Isa;
use accfuse_compiler::{Error, ErrorKind, Result};
use cranelift::codegen::control::ControlPlane;
use cranelift::codegen::isa::{self, OwnedTargetIsa};
use cranelift::codegen::settings::{self, Configurable};
use cranelift::codegen::{CodegenError, Context};
use cranelift_module::{FuncId, ModuleReloc};

use crate::code::{Code, MAX_FRAME_BYTES, frame_too_large};
use crate::link::{Role, link, listing};
use crate::object::Object;

/// A code generator for one kind of processor.
pub struct Cranelift {
    isa: OwnedTargetIsa,
}

impl Cranelift {
    /// The generator for this processor, with those of its features that `cap` has.
    pub fn host(cap: Isa) -> Result<Self> {
        let mut processor = cranelift_native::builder().map_err(unknown_processor)?;
        let needs = |feature: &str| match feature {
            "has_avx" | "has_avx2" | "has_fma" | "has_bmi1" | "has_bmi2" | "has_lzcnt" => Isa::Avx2,
            "has_avx512f" | "has_avx512vl" | "has_avx512dq" => Isa::Avx512,
            _ if feature.starts_with("has_avx") => Isa::Avx512Ifma,
            _ => Isa::Scalar,
        };
        let ruled_out: Vec<&str> =
            processor.iter().map(|flag| flag.name).filter(|name| needs(name) > cap).collect();
        ruled_out.into_iter().try_for_each(|name| processor.set(name, "false")).map_err(Error::internal)?;
        Self::new(processor)
    }

    /// The generator for a target triple whose back end is built in. Its code cannot be loaded.
    pub fn foreign(triple: &str) -> Result<Self> {
        Self::new(isa::lookup_by_name(triple).map_err(unknown_processor)?)
    }

    /// The processor and those of its features that the code may use.
    pub fn features(&self) -> Vec<String> {
        self.isa.isa_flags().iter().map(ToString::to_string).chain([self.isa.triple().to_string()]).collect()
    }

    fn new(processor: isa::Builder) -> Result<Self> {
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

    /// The instruction set to compile for. `allowed` is the choice for x86-64, which needs SSE4.1 for any
    /// SIMD.
    pub fn instruction_set(&self, allowed: Isa) -> Isa {
        let has =
            |name| self.isa.isa_flags().iter().any(|flag| flag.name == name && flag.as_bool() == Some(true));
        match self.isa.name() {
            "aarch64" => Isa::Neon,
            _ if has("has_ssse3") && has("has_sse41") => allowed,
            _ => Isa::Scalar,
        }
    }

    /// Loads machine code for this processor.
    pub fn load(&self, object: &Object) -> Result<Code> {
        Code::load(&self.isa, object)
    }

    fn compile(&self, func: &Func, role: Role, wants_text: bool) -> Result<Context> {
        let mut context = Context::for_function(function::translate(func, role, &*self.isa)?);
        context.set_disasm(wants_text);
        context.compile(&*self.isa, &mut ControlPlane::default()).map_err(|error| match error.inner {
            CodegenError::ImplLimitExceeded | CodegenError::CodeTooLarge => frame_too_large(),
            other => Error::internal(format!("{other:?} in\n{func}")),
        })?;
        Ok(context)
    }

    /// The text of the machine code of a legal kernel.
    pub fn assembly(&self, func: &Func) -> Result<String> {
        listing(func, |func, role| {
            let code = self.compile(func, role, true)?.take_compiled_code();
            Ok(code.and_then(|code| code.vcode).expect("it was asked for"))
        })
    }

    /// The machine code of a legal kernel whose parameters are the start and end of its work.
    pub fn translate(&self, func: &Func) -> Result<Object> {
        link(func, |func, role| self.object(func, role))
    }

    fn object(&self, func: &Func, role: Role) -> Result<Object> {
        let context = self.compile(func, role, false)?;
        let buffer = &context.compiled_code().expect("it was just compiled").buffer;
        if buffer.frame_layout().is_some_and(|frame| frame.frame_to_fp_offset > MAX_FRAME_BYTES) {
            return Err(frame_too_large());
        }
        let relocation = |reloc| ModuleReloc::from_mach_reloc(reloc, &context.func, FuncId::from_u32(0));
        Ok(Object {
            bytes: buffer.data().to_vec(),
            entry: 0,
            alignment: buffer.alignment.into(),
            relocations: buffer.relocs().iter().map(relocation).collect(),
        })
    }
}

fn unknown_processor(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NoDevice, format!("Cranelift cannot generate code for this processor: {why}"))
}
