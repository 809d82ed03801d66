//! Finds the encoding of a mnemonic that takes given operands, among those of an instruction set.
//! So no instruction outside that set can be emitted, whatever the processor at hand would run.

use accfuse_compiler::target::Isa;
use iced_x86::{Code, CpuidFeature, EncodingKind, Instruction, Mnemonic, OpCodeOperandKind as Slot, OpKind};
use rustc_hash::FxHashMap;

use super::machine::Kind;

/// As much of an operand as an encoding depends on.
#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Reg(Kind),
    /// The stack slot that stands in for a register.
    Spilled(Kind),
    /// This many bytes of memory.
    Mem(u32),
    /// Memory at the indices in a register of this size.
    Gathered(u32),
    Imm(i64),
}

/// One encoding.
pub struct Form {
    pub code: Code,
    pub slots: &'static [Slot],
    /// The flags that it reads, and those that it changes.
    pub flags: (u32, u32),
    memory_bytes: u32,
    is_evex: bool,
}

/// The encodings of each mnemonic, the shortest first.
pub struct Forms(FxHashMap<Mnemonic, Vec<Form>>);

impl Forms {
    pub fn new(isa: Isa) -> Self {
        let mut forms = FxHashMap::<_, Vec<Form>>::default();
        for code in Code::values().filter(|code| code.cpuid_features().iter().all(|&needs| has(isa, needs))) {
            let info = code.op_code();
            if info.is_instruction() && info.mode64() {
                let mut sample = blank(code);
                // A shift by 0 would be said to leave the flags alone.
                sample.set_immediate8(1);
                forms.entry(code.mnemonic()).or_default().push(Form {
                    code,
                    slots: info.op_kinds(),
                    flags: (sample.rflags_read(), sample.rflags_modified()),
                    memory_bytes: info.memory_size().size() as u32,
                    is_evex: info.encoding() == EncodingKind::EVEX,
                });
            }
        }
        let immediate_bits =
            |form: &Form| form.slots.iter().filter_map(|&slot| Some(immediate(slot)?.1)).max();
        forms.values_mut().for_each(|forms| forms.sort_by_key(|form| (form.is_evex, immediate_bits(form))));
        Self(forms)
    }

    /// The encoding of a jump with a 32-bit displacement.
    pub fn jump(&self, mnemonic: Mnemonic) -> &Form {
        let mut forms = self.0[&mnemonic].iter();
        forms.find(|form| form.slots == [Slot::br64_4]).expect("every jump has a long form")
    }

    /// The shortest encoding that takes these operands. Masks and the upper 16 vector registers need EVEX.
    pub fn find(&self, mnemonic: Mnemonic, shapes: &[Shape], needs_evex: bool) -> Option<&Form> {
        self.0.get(&mnemonic)?.iter().find(|form| {
            (form.is_evex || !needs_evex)
                && form.slots.len() == shapes.len()
                && form.slots.iter().zip(shapes).all(|(&slot, &shape)| form.takes(slot, shape))
        })
    }
}

impl Form {
    fn takes(&self, slot: Slot, shape: Shape) -> bool {
        match shape {
            Shape::Reg(kind) => register(slot).is_some_and(|(own, _)| own == kind),
            Shape::Spilled(kind) => register(slot) == Some((kind, true)),
            Shape::Mem(bytes) => {
                let is_memory = slot == Slot::mem || register(slot).is_some_and(|(_, or_memory)| or_memory);
                is_memory && [0, bytes].contains(&self.memory_bytes)
            }
            Shape::Gathered(bytes) => match slot {
                Slot::mem_vsib32x | Slot::mem_vsib64x => bytes == 16,
                Slot::mem_vsib32y | Slot::mem_vsib64y => bytes == 32,
                Slot::mem_vsib32z | Slot::mem_vsib64z => bytes == 64,
                _ => false,
            },
            Shape::Imm(value) => immediate(slot).is_some_and(|(kind, bits)| {
                let is_extended = !matches!(slot, Slot::imm8 | Slot::imm16 | Slot::imm32);
                kind == OpKind::Immediate64
                    || (-1 << (bits - 1)..1 << (bits - u32::from(is_extended))).contains(&value)
            }),
        }
    }
}

/// An instruction whose operands are still to be set. `Instruction::with` asserts that it has none.
pub fn blank(code: Code) -> Instruction {
    let mut instruction = Instruction::new();
    instruction.set_code(code);
    instruction
}

fn has(isa: Isa, feature: CpuidFeature) -> bool {
    use CpuidFeature::*;
    match feature {
        INTEL8086 | INTEL186 | INTEL386 | INTEL486 | X64 | CMOV | SSE | POPCNT | LZCNT | BMI1 | BMI2 => true,
        // Not every processor with AVX2 has the last three, and they are asked for only where it does.
        AVX | AVX2 | FMA | ADX | PCLMULQDQ | VPCLMULQDQ => true,
        AVX512F | AVX512VL | AVX512BW | AVX512DQ | AVX512CD => isa >= Isa::Avx512,
        AVX512_IFMA | AVX512_VBMI | AVX512_VPOPCNTDQ => isa >= Isa::Avx512Ifma,
        _ => false,
    }
}

/// The registers that a slot takes, and whether it takes memory too.
fn register(slot: Slot) -> Option<(Kind, bool)> {
    use Slot::*;
    let kind = match slot {
        r8_or_mem | r8_reg | r8_opcode => Kind::General(1),
        r16_or_mem | r16_reg | r16_rm | r16_opcode => Kind::General(2),
        r32_or_mem | r32_reg | r32_rm | r32_opcode | r32_vvvv => Kind::General(4),
        r64_or_mem | r64_reg | r64_rm | r64_opcode | r64_vvvv => Kind::General(8),
        xmm_or_mem | xmm_reg | xmm_rm | xmm_vvvv | xmm_is4 => Kind::Vector(16),
        ymm_or_mem | ymm_reg | ymm_rm | ymm_vvvv | ymm_is4 => Kind::Vector(32),
        zmm_or_mem | zmm_reg | zmm_rm | zmm_vvvv => Kind::Vector(64),
        k_or_mem | k_reg | k_rm | k_vvvv => Kind::Mask,
        _ => return Option::None,
    };
    let or_memory =
        [r8_or_mem, r16_or_mem, r32_or_mem, r64_or_mem, xmm_or_mem, ymm_or_mem, zmm_or_mem, k_or_mem];
    Some((kind, or_memory.contains(&slot)))
}

/// The immediates that a slot takes, and their bits.
pub fn immediate(slot: Slot) -> Option<(OpKind, u32)> {
    Some(match slot {
        Slot::imm8 => (OpKind::Immediate8, 8),
        Slot::imm8sex32 => (OpKind::Immediate8to32, 8),
        Slot::imm8sex64 => (OpKind::Immediate8to64, 8),
        Slot::imm16 => (OpKind::Immediate16, 16),
        Slot::imm32 => (OpKind::Immediate32, 32),
        Slot::imm32sex64 => (OpKind::Immediate32to64, 32),
        Slot::imm64 => (OpKind::Immediate64, 64),
        _ => return None,
    })
}
