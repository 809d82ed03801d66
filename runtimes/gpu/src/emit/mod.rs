//! Translates a legal function into a naga module, one operation at a time.
//!
//! The module needs none of wgpu's run-time checks but the bound on users' loops: indices are in
//! range, no division traps, and no workgroup memory is read before it is written.

mod control;
mod detours;
mod memory;
mod operations;
mod paths;
#[cfg(test)]
mod tests;
#[cfg(feature = "translations")]
mod translations;
mod writer;

use accfuse_compiler::Result;
use accfuse_compiler::ir::{Func, Memory};

use control::Emitter;

/// How a shader is launched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Interface {
    /// The invocations in a workgroup.
    pub workgroup_size: u32,
    /// The size of the arguments, in 32-bit words.
    pub argument_words: u32,
    /// Whether the arguments are immediates. If not, they are a uniform buffer, padded to 16 bytes,
    /// at the binding after the storage buffers.
    pub has_immediates: bool,
    /// Whether a 64-bit integer can be cast to a pair of words and back, which costs nothing. naga's HLSL cannot.
    pub has_word_pairs: bool,
    /// Whether the driver is SwiftShader, whose compiler needs detours in loops with many branches.
    pub needs_detours: bool,
}

/// A compute shader whose entry point is `main`.
#[derive(Debug, Clone)]
pub struct Shader {
    /// Its code.
    pub module: naga::Module,
    /// The storage buffer at each binding of group 0, in ascending order. Inputs are read-only.
    pub bindings: Vec<Memory>,
}

/// The shader that runs `func`, which has been lowered for a GPU and has no parameters or results.
pub fn module(func: &Func, interface: &Interface) -> Result<Shader> {
    let shader = translated(func, interface)?;
    #[cfg(feature = "translations")]
    translations::check(&shader.module, || {
        translated(func, &Interface { has_word_pairs: false, ..*interface })
    })?;
    Ok(shader)
}

fn translated(func: &Func, interface: &Interface) -> Result<Shader> {
    let mut emitter = Emitter::new(func, interface);
    emitter.block(&func.body)?;
    let bindings = emitter.memories.bindings();
    Ok(Shader { module: emitter.writer.finish(interface.workgroup_size), bindings })
}
