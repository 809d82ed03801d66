//! The emitter for AVX2 and AVX-512. It picks an instruction for each operation and register, and
//! holds no algorithms: the vectoriser has expanded what these instruction sets lack.
//!
//! - `function` walks a kernel, with `uses` to say what can be folded into its user.
//! - `scalar`, `carry`, `vector`, `convert`, `shuffle`, `mask` and `memory` translate the operations.
//! - `lanes` moves data within and between registers.
//! - `assembler` collects the instructions of `machine`, in the encodings that `forms` has.
//! - `interleave` reorders them, and `allocate` and `encode` make bytes of them.

mod allocate;
mod assembler;
mod carry;
mod convert;
mod encode;
mod forms;
mod function;
mod interleave;
mod lanes;
mod machine;
mod mask;
mod memory;
mod scalar;
mod shuffle;
#[cfg(test)]
mod tests;
mod uses;
mod vector;

use std::fmt::Write;

use accfuse_compiler::Result;
use accfuse_compiler::ir::Func;
use accfuse_compiler::target::Isa;
use cranelift_module::ModuleRelocTarget;
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use crate::link::{Role, link, listing};
use crate::object::Object;
use assembler::Assembler;
use forms::Forms;

/// A code generator for one instruction set.
pub struct X86 {
    isa: Isa,
    has_adx: bool,
    forms: Forms,
}

impl X86 {
    pub fn new(isa: Isa, has_adx: bool) -> Self {
        Self { isa, has_adx, forms: Forms::new(isa) }
    }

    /// The machine code of a kernel that is legal for this instruction set.
    pub fn translate(&self, func: &Func) -> Result<Object> {
        link(func, |func, role| self.object(func, role))
    }

    fn object(&self, func: &Func, role: Role) -> Result<Object> {
        let mut program =
            function::translate(func, role, Assembler::new(self.isa, &self.forms), self.has_adx)?;
        allocate::remove_dead_code(&mut program);
        interleave::interleave(&mut program, self.isa);
        encode::encode(&program, role, self.isa, &self.forms)
    }

    /// The same in Intel's syntax. The constants lie at the addresses before the first instruction.
    pub fn assembly(&self, func: &Func) -> Result<String> {
        listing(func, |func, role| Ok(disassemble(self.object(func, role)?)))
    }
}

fn disassemble(Object { bytes, entry, relocations, .. }: Object) -> String {
    let mut calls = relocations.iter();
    let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    let instructions = Decoder::with_ip(64, &bytes[entry..], entry as u64, DecoderOptions::NONE).into_iter();
    for instruction in instructions.filter(|instruction| instruction.code() != iced_x86::Code::Int3) {
        _ = write!(text, "{:6X}h  ", instruction.ip());
        match instruction.is_call_near().then(|| &calls.next().expect("a call is relocated").name) {
            Some(ModuleRelocTarget::User { index, .. }) => _ = write!(text, "call callee {index}"),
            _ => formatter.format(&instruction, &mut text),
        }
        text.push('\n');
    }
    text
}
