//! Machine code before it is loaded, as an emitter gives it and the kernel cache keeps it.

use cranelift::codegen::binemit::Reloc;
use cranelift_module::{FuncId, ModuleReloc, ModuleRelocTarget};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

/// What an emitter wrote for one kernel. It is position-independent.
#[derive(Serialize, Deserialize)]
pub struct Object {
    /// Instructions and constants.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// Where the first instruction is.
    pub entry: usize,
    /// The alignment that they need.
    pub alignment: u64,
    /// The calls to library functions and to callees.
    #[serde(serialize_with = "write_calls", deserialize_with = "read_calls")]
    pub relocations: Vec<ModuleReloc>,
}

/// The kinds of relocation that calls have on x86-64 and AArch64. Code with any other is not cached.
const KINDS: [Reloc; 3] = [Reloc::Abs8, Reloc::X86CallPCRel4, Reloc::Arm64Call];

/// A relocation: its offset, its kind, its addend, and the offset of a callee or else the name of a library function.
type Call = (u32, usize, i64, Result<u32, String>);

fn write_calls<S: Serializer>(relocations: &[ModuleReloc], serializer: S) -> Result<S::Ok, S::Error> {
    let call = |ModuleReloc { offset, kind, name, addend }: &ModuleReloc| {
        let target = match name {
            ModuleRelocTarget::FunctionOffset(_, callee) => Ok(*callee),
            ModuleRelocTarget::LibCall(function) => Err(function.to_string()),
            _ => return None,
        };
        Some((*offset, KINDS.iter().position(|known| known == kind)?, *addend, target))
    };
    let calls = relocations.iter().map(call).collect::<Option<Vec<Call>>>();
    calls.ok_or_else(|| ser::Error::custom("a relocation is of an unknown kind"))?.serialize(serializer)
}

fn read_calls<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ModuleReloc>, D::Error> {
    let relocation = |(offset, kind, addend, target): Call| {
        let name = match target {
            Ok(callee) => ModuleRelocTarget::FunctionOffset(FuncId::from_u32(0), callee),
            Err(function) => ModuleRelocTarget::LibCall(function.parse().ok()?),
        };
        Some(ModuleReloc { offset, kind: *KINDS.get(kind)?, name, addend })
    };
    let relocations = Vec::deserialize(deserializer)?.into_iter().map(relocation).collect::<Option<_>>();
    relocations.ok_or_else(|| de::Error::custom("a relocation is of an unknown kind"))
}
