//! x86 instructions over virtual registers, in static single assignment.

use std::ops::Range;

use iced_x86::Mnemonic::{self, *};
use regalloc2::{RegClass, VReg};
use smallvec::SmallVec;

/// A class of registers, and the bytes of one that an instruction names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    General(u32),
    Vector(u32),
    Mask,
}

/// A whole general register.
pub const WORD: Kind = Kind::General(8);

impl Kind {
    /// The allocator has three classes, and does not mind what they are used for.
    pub fn class(self) -> RegClass {
        match self {
            Kind::General(_) => RegClass::Int,
            Kind::Vector(_) => RegClass::Float,
            Kind::Mask => RegClass::Vector,
        }
    }

    pub fn bytes(self) -> u32 {
        match self {
            Kind::General(bytes) | Kind::Vector(bytes) => bytes,
            Kind::Mask => 8,
        }
    }

    /// The smallest part of a register of the same class that holds `bytes`.
    pub fn resized(self, bytes: u32) -> Kind {
        match self {
            Kind::General(_) => Kind::General(bytes),
            Kind::Vector(_) => Kind::Vector(bytes.max(16)),
            Kind::Mask => Kind::Mask,
        }
    }
}

/// A virtual register.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Reg {
    pub vreg: VReg,
    pub kind: Kind,
}

impl Reg {
    /// The same register, named by more or fewer of its bytes.
    pub fn resized(self, bytes: u32) -> Reg {
        Reg { kind: self.kind.resized(bytes), ..self }
    }
}

/// What an address counts from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Base {
    Reg(Reg),
    /// The kernel's scratch space, on the stack.
    Frame,
    /// The kernel's constants.
    Pool,
}

/// Some bytes in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mem {
    pub base: Base,
    /// A register, and the 1, 2, 4 or 8 that it is multiplied by.
    pub index: Option<(Reg, u32)>,
    pub offset: i32,
    pub bytes: u32,
}

impl Mem {
    pub fn at(base: Base, offset: i32, bytes: u32) -> Mem {
        Mem { base, index: None, offset, bytes }
    }

    /// The `bytes` that start `offset` further on.
    pub fn part(self, offset: i32, bytes: u32) -> Mem {
        Mem { offset: self.offset + offset, bytes, ..self }
    }
}

/// Where a register-sized part of a value is. The kind is that of a register which could hold it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Reg(Reg),
    Mem(Mem, Kind),
    Imm(i64, Kind),
}

impl Place {
    pub fn kind(self) -> Kind {
        match self {
            Place::Reg(Reg { kind, .. }) | Place::Mem(_, kind) | Place::Imm(_, kind) => kind,
        }
    }

    /// Its low `bytes`.
    pub fn low(self, bytes: u32) -> Place {
        match self {
            Place::Reg(reg) => reg.resized(bytes).into(),
            Place::Mem(mem, kind) => Place::Mem(mem.part(0, bytes), kind.resized(bytes)),
            Place::Imm(value, kind) => {
                let spare = 64 - 8 * bytes;
                Place::Imm(value << spare >> spare, kind.resized(bytes))
            }
        }
    }

    pub fn is_reg(self) -> bool {
        matches!(self, Place::Reg(_))
    }
}

impl From<Reg> for Place {
    fn from(reg: Reg) -> Place {
        Place::Reg(reg)
    }
}

/// An immediate that is part of an instruction: a count, a lane, a predicate.
pub fn imm(value: impl std::convert::Into<i64>) -> Place {
    Place::Imm(value.into(), Kind::General(4))
}

/// An operand, and what an instruction does to it.
#[derive(Debug, Clone, Copy)]
pub enum Arg {
    In(Place),
    /// Read from its register or, if that is spilled, from the stack.
    InAnywhere(Reg),
    Out(Reg),
    /// Written before the inputs are read, and so in a register of its own.
    EarlyOut(Reg),
    /// The old value, and the new one in the same register.
    Update(Reg, Reg),
    /// Memory that is written, or whose address is taken.
    At(Mem),
    /// Read from the general register of this number, which the instruction does not name.
    ImpliedIn(Reg, usize),
    /// Written to the general register of this number, which the instruction does not name.
    ImpliedOut(Reg, usize),
}

/// The lanes that an AVX-512 instruction works on.
#[derive(Debug, Clone, Copy)]
pub struct Masking {
    pub mask: Reg,
    /// Whether the others become 0, or else stay.
    pub zeroes: bool,
}

/// A condition code. Each is next to its opposite, so that `negated` flips the lowest bit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cond {
    Below,
    AboveOrEqual,
    Equal,
    NotEqual,
    BelowOrEqual,
    Above,
    Less,
    GreaterOrEqual,
    LessOrEqual,
    Greater,
}

/// With each condition, the instructions that set a byte, move and jump on it.
const CONDITIONS: [(Cond, [Mnemonic; 3]); 10] = [
    (Cond::Below, [Setb, Cmovb, Jb]),
    (Cond::AboveOrEqual, [Setae, Cmovae, Jae]),
    (Cond::Equal, [Sete, Cmove, Je]),
    (Cond::NotEqual, [Setne, Cmovne, Jne]),
    (Cond::BelowOrEqual, [Setbe, Cmovbe, Jbe]),
    (Cond::Above, [Seta, Cmova, Ja]),
    (Cond::Less, [Setl, Cmovl, Jl]),
    (Cond::GreaterOrEqual, [Setge, Cmovge, Jge]),
    (Cond::LessOrEqual, [Setle, Cmovle, Jle]),
    (Cond::Greater, [Setg, Cmovg, Jg]),
];

impl Cond {
    pub fn negated(self) -> Cond {
        CONDITIONS[self as usize ^ 1].0
    }

    pub fn set(self) -> Mnemonic {
        CONDITIONS[self as usize].1[0]
    }

    pub fn cmov(self) -> Mnemonic {
        CONDITIONS[self as usize].1[1]
    }

    pub fn jump(self) -> Mnemonic {
        CONDITIONS[self as usize].1[2]
    }
}

/// What an instruction does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Opcode {
    Plain(Mnemonic),
    /// `(result, memory, mask)`, after clearing the result and filling the mask.
    Gather(Mnemonic),
    /// Defines the parameters.
    Entry,
    /// Makes the program's calls from the first number up to the second. They may change any register.
    Calls(u32, u32),
    /// To the first successor of its block if the condition holds, else to the second.
    Branch(Cond),
    Jump,
    /// Returns from within a block. The allocator treats it as falling through.
    Exit,
    Return,
}

#[derive(Debug)]
pub struct Inst {
    pub opcode: Opcode,
    pub args: SmallVec<[Arg; 4]>,
    pub masking: Option<Masking>,
    /// The flags that it reads, and those that it changes.
    pub flags: (u32, u32),
}

/// The registers of a callee's parameters. `rax` sets up its frame, and `rdx` is the factor of a product.
pub const CALLEE_PARAMETERS: [usize; 10] = [7, 6, 1, 8, 9, 10, 11, 3, 5, 12];

/// A call of one of the kernel's callees.
pub struct Call {
    pub callee: u16,
    /// Where in the scratch space each of its parameters points.
    pub offsets: SmallVec<[i32; 4]>,
}

/// Names a block, which may not yet have a position in the layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Label(pub usize);

/// A basic block. One with several predecessors is reached only by plain jumps, so no edge is critical.
#[derive(Debug, Default)]
pub struct Block {
    pub params: Vec<VReg>,
    pub insts: Range<usize>,
    pub successors: SmallVec<[Label; 2]>,
    /// The values that its jump gives to the parameters of its successor.
    pub arguments: Vec<VReg>,
    pub is_cold: bool,
    /// Whether it begins the body of an innermost loop.
    pub is_aligned: bool,
}

/// A whole kernel or callee.
#[derive(Default)]
pub struct Program {
    /// `None` for one that was dropped.
    pub insts: Vec<Option<Inst>>,
    pub blocks: Vec<Block>,
    /// The blocks in the order of their instructions, where definitions come before uses.
    pub order: Vec<Label>,
    /// The blocks in the order of their code.
    pub layout: Vec<Label>,
    pub calls: Vec<Call>,
    pub registers: usize,
    /// The constant pool.
    pub pool: Vec<u8>,
    pub frame_bytes: u32,
}
