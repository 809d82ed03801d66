//! Joins the code of a kernel and that of its callees into one object.

use accfuse_compiler::Result;
use accfuse_compiler::ir::{Func, Memory};
use cranelift_module::{FuncId, ModuleReloc, ModuleRelocTarget};

use crate::object::Object;

/// How a function is entered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// From Rust: see [`Code::call`](crate::code::Code::call).
    Kernel,
    /// From a kernel, with the address of its output and then those of its inputs.
    Callee,
}

/// The code of a kernel and its callees. An emitter names callee `k` as the user's function `k`.
pub fn link(kernel: &Func, translate: impl Fn(&Func, Role) -> Result<Object>) -> Result<Object> {
    let (mut whole, mut entries) = (translate(kernel, Role::Kernel)?, Vec::new());
    for callee in &kernel.callees {
        let Object { bytes, entry, alignment, relocations } = translate(callee, Role::Callee)?;
        let start = whole.bytes.len().next_multiple_of(alignment.max(16) as usize);
        whole.bytes.resize(start, 0);
        whole.bytes.extend(bytes);
        whole.alignment = whole.alignment.max(alignment.max(16));
        let moved =
            |relocation: ModuleReloc| ModuleReloc { offset: relocation.offset + start as u32, ..relocation };
        whole.relocations.extend(relocations.into_iter().map(moved));
        entries.push((start + entry) as u32);
    }
    for relocation in &mut whole.relocations {
        if let ModuleRelocTarget::User { index, .. } = relocation.name {
            // The object is loaded as the one function of a module.
            relocation.name = ModuleRelocTarget::FunctionOffset(FuncId::from_u32(0), entries[index as usize]);
        }
    }
    Ok(whole)
}

/// The text of a kernel and its callees, with a heading before each callee.
pub fn listing(kernel: &Func, list: impl Fn(&Func, Role) -> Result<String>) -> Result<String> {
    let mut text = list(kernel, Role::Kernel)?;
    for (k, callee) in kernel.callees.iter().enumerate() {
        text += &format!("\ncallee {k}:\n{}", list(callee, Role::Callee)?);
    }
    Ok(text)
}

/// Which of a callee's parameters is the address of one of its columns.
pub fn parameter(column: Memory) -> Option<usize> {
    match column {
        Memory::Output(_) => Some(0),
        Memory::Input(k) => Some(k as usize + 1),
        _ => None,
    }
}

/// How many parameters a callee takes: none past the last that it uses.
pub fn parameter_count(callee: &Func) -> usize {
    callee
        .insts
        .values()
        .filter_map(|inst| parameter(inst.op.access()?.memory))
        .max()
        .map_or(0, |last| last + 1)
}
