//! For tests: checks that a module translates for every API that wgpu drives, whichever runs it.
//!
//! wgpu has `f64` on Vulkan alone, and no choice of the compiler depends on that. So a shader that
//! has none serves Metal and Direct3D too, and one that has any is refused there before it is generated.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::process::{Command, Stdio};

use accfuse_compiler::{Error, Result};
use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Module, Scalar, TypeInner};
use parking_lot::Mutex;

/// The hashes of the shaders that have passed. Tests make the same ones again, on backends of their own.
static ACCEPTED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// The text of what went wrong.
type Outcome<T = ()> = std::result::Result<T, String>;

/// Fails unless `spirv-val` accepts the module's SPIR-V, and naga writes its MSL and the HLSL of the shader
/// that `for_direct3d` makes.
pub fn check(module: &Module, for_direct3d: impl FnOnce() -> Result<super::Shader>) -> Result<()> {
    let failure = |language| move |problem| Error::internal(format!("a shader has no {language}: {problem}"));
    let info = validate(module, spv::supported_capabilities()).map_err(failure("SPIR-V"))?;
    let words = spirv(module, &info).map_err(failure("SPIR-V"))?;
    let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(&words);
    if ACCEPTED.lock().contains(&digest) {
        return Ok(());
    }
    validate_spirv(&without_scratch_strides(&words)).map_err(failure("SPIR-V"))?;
    if !has_f64(module, &info) {
        direct3d(&for_direct3d()?.module).map_err(failure("HLSL"))?;
        metal(module).map_err(failure("MSL"))?;
    }
    ACCEPTED.lock().insert(digest);
    Ok(())
}

fn text(problem: impl std::fmt::Debug) -> String {
    format!("{problem:?}")
}

fn validate(module: &Module, capabilities: Capabilities) -> Outcome<ModuleInfo> {
    Validator::new(ValidationFlags::all(), capabilities).validate(module).map_err(text)
}

fn has_f64(module: &Module, info: &ModuleInfo) -> bool {
    let (expressions, info) = (&module.entry_points[0].function.expressions, info.get_entry_point(0));
    expressions
        .iter()
        .any(|(expr, _)| *info[expr].ty.inner_with(&module.types) == TypeInner::Scalar(Scalar::F64))
}

fn spirv(module: &Module, info: &ModuleInfo) -> Outcome<Vec<u32>> {
    let options = spv::Options {
        lang_version: (1, 3),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        ..Default::default()
    };
    spv::write_vec(module, info, &options, None).map_err(text)
}

/// naga gives a stride to every array, and Vulkan forbids that outside buffers (gfx-rs/wgpu#7696). A current
/// `spirv-val` would stop there and check no more. Only the arrays of scratch space have a fixed length.
fn without_scratch_strides(words: &[u32]) -> Vec<u32> {
    const HEADER: usize = 5;
    const TYPE_ARRAY: u32 = 28;
    const DECORATE: u32 = 71;
    let (header, mut rest) = words.split_at(HEADER);
    let next = || rest.split_off(..(rest.first()? >> 16) as usize);
    let mut instructions = Vec::from_iter(std::iter::from_fn(next));
    let target = |instruction: &[u32], opcode| (instruction[0] & 0xffff == opcode).then(|| instruction[1]);
    let arrays =
        Vec::from_iter(instructions.iter().filter_map(|instruction| target(instruction, TYPE_ARRAY)));
    instructions.retain(|instruction| target(instruction, DECORATE).is_none_or(|id| !arrays.contains(&id)));
    [header, &instructions.concat()].concat()
}

fn validate_spirv(words: &[u32]) -> Outcome {
    let mut command = Command::new("spirv-val");
    command.args(["--target-env", "vulkan1.1", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child =
        command.spawn().map_err(|error| format!("install spirv-val (the package `spirv-tools`): {error}"))?;
    let written = child.stdin.take().expect("it is piped").write_all(bytemuck::cast_slice(words));
    let output = child.wait_with_output().map_err(text)?;
    if output.status.success() {
        written.map_err(text)
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

fn direct3d(module: &Module) -> Outcome {
    let info = validate(module, hlsl::supported_capabilities())?;
    let options = hlsl::Options {
        shader_model: hlsl::ShaderModel::V6_0,
        immediates_target: Some(hlsl::BindTarget::default()),
        zero_initialize_workgroup_memory: false,
        ..Default::default()
    };
    let written = hlsl::Writer::new(String::new(), &options, &Default::default()).write(module, &info, None);
    written.map_err(text)?.entry_point_names.remove(0).map(drop).map_err(text)
}

fn metal(module: &Module) -> Outcome {
    let info = validate(module, msl::supported_capabilities())?;
    let options =
        msl::Options { lang_version: (2, 3), zero_initialize_workgroup_memory: false, ..Default::default() };
    let (_, mut written) = msl::write_string(module, &info, &options, &Default::default()).map_err(text)?;
    written.entry_point_names.remove(0).map(drop).map_err(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_module_is_refused() {
        let module = crate::emit::writer::Writer::default().finish(64);
        let words = spirv(&module, &validate(&module, Capabilities::empty()).unwrap()).unwrap();
        assert_eq!(validate_spirv(&words), Ok(()));
        assert!(validate_spirv(&words[..words.len() - 1]).unwrap_err().contains("OpFunctionEnd"));
    }
}
