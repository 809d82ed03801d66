//! Builds a [`Program`]. An operand may be a register, memory or an immediate. If the instruction has no
//! encoding for that, the operand is first loaded into a register.

use std::ops::Range;

use accfuse_compiler::ir::Value;
use accfuse_compiler::target::Isa;
use iced_x86::Mnemonic::{self, *};
use regalloc2::VReg;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::forms::{Forms, Shape};
use super::machine::{
    Arg, Base, Block, Call, Cond, Inst, Kind, Label, Masking, Mem, Opcode, Place, Program, Reg,
};

/// What the flags hold, until the next instruction that changes them.
#[derive(Clone)]
pub enum Flags {
    /// The value is not zero exactly if the condition holds.
    Condition(Value, Cond),
    /// The value is `product` plus the carry flag, the overflow flag or both, as `chains` says. This holds
    /// if the instructions `closing`, which add those flags in, are removed.
    Carries { value: Value, product: Reg, chains: [bool; 2], closing: Range<usize> },
}

pub struct Assembler<'a> {
    pub isa: Isa,
    pub program: Program,
    pub held: Option<Flags>,
    /// Whether the blocks that are made now hardly ever run.
    pub is_cold: bool,
    forms: &'a Forms,
    constants: FxHashMap<Vec<u8>, i32>,
    /// The results of [`Self::shared`] in this block, grouped by the base of the memory that they read, if
    /// any.
    known: FxHashMap<Option<Base>, FxHashMap<Expression, Reg>>,
}

/// An instruction, the kind of its result, and its operands.
type Expression = (Mnemonic, Kind, SmallVec<[Place; 3]>);

impl<'a> Assembler<'a> {
    /// Starts in the first block.
    pub fn new(isa: Isa, forms: &'a Forms) -> Self {
        let (program, constants, known) = Default::default();
        let mut assembler = Self { isa, program, held: None, is_cold: false, forms, constants, known };
        let entry = assembler.label(&[]);
        assembler.enter(entry);
        assembler
    }

    pub fn has_avx512(&self) -> bool {
        self.isa >= Isa::Avx512
    }

    /// Chooses between an AVX2 instruction and its AVX-512 counterpart. Under AVX-512 an operand may end up
    /// in one of the upper 16 registers, which only the second can name.
    pub fn either(&self, avx2: Mnemonic, avx512: Mnemonic) -> Mnemonic {
        if self.has_avx512() { avx512 } else { avx2 }
    }

    pub fn fresh(&mut self, kind: Kind) -> Reg {
        self.program.registers += 1;
        Reg { vreg: VReg::new(self.program.registers - 1, kind.class()), kind }
    }

    /// Appends an instruction.
    pub fn emit(
        &mut self,
        mnemonic: Mnemonic,
        args: impl IntoIterator<Item = Arg>,
        masking: Option<Masking>,
    ) {
        let mut args: SmallVec<[Arg; 4]> = args.into_iter().collect();
        let forms = self.forms;
        let find = |args: &[Arg]| {
            let shapes: SmallVec<[Shape; 5]> = args.iter().filter_map(shape).collect();
            forms.find(mnemonic, &shapes, masking.is_some())
        };
        // An instruction that has no encoding at all is left for the encoder to report.
        let mut form = find(&args);
        while form.is_none()
            && let Some(Arg::In(place)) =
                args.iter_mut().find(|arg| matches!(arg, Arg::In(at) if !at.is_reg()))
        {
            *place = self.reg(*place).into();
            form = find(&args);
        }
        // If no operand is in memory, the allocator may leave one in its spill slot.
        if !args.iter().any(|arg| matches!(arg, Arg::In(Place::Mem(..)) | Arg::At(_))) {
            for k in (0..args.len()).rev() {
                let Arg::In(Place::Reg(reg)) = args[k] else { continue };
                args[k] = Arg::InAnywhere(reg);
                if find(&args).is_some() {
                    break;
                }
                args[k] = Arg::In(reg.into());
            }
        }
        let flags = form.map_or((0, 0), |form| form.flags);
        if flags.1 != 0 {
            self.held = None;
        }
        self.program.insts.push(Some(Inst { opcode: Opcode::Plain(mnemonic), args, masking, flags }));
    }

    /// Appends a pseudo-instruction, which the encoder expands.
    pub fn pseudo(&mut self, opcode: Opcode, args: impl IntoIterator<Item = Arg>) {
        let reads = if let Opcode::Branch(cond) = opcode { self.forms.jump(cond.jump()).flags.0 } else { 0 };
        let args = args.into_iter().collect();
        self.program.insts.push(Some(Inst { opcode, args, masking: None, flags: (reads, 0) }));
    }

    /// Appends a call. Consecutive calls are merged, since the allocator is slow at clobbering every
    /// register.
    pub fn call(&mut self, call: Call) {
        let number = self.program.calls.len() as u32;
        self.program.calls.push(call);
        match self.program.insts.last_mut() {
            Some(Some(Inst { opcode: Opcode::Calls(_, end), .. })) => *end += 1,
            _ => self.pseudo(Opcode::Calls(number, number + 1), []),
        }
        self.held = None;
        self.known.clear();
    }

    /// An instruction whose first operand is its result.
    pub fn def(&mut self, mnemonic: Mnemonic, kind: Kind, sources: &[Place]) -> Reg {
        self.def_masked(mnemonic, kind, sources, None)
    }

    pub fn def_masked(
        &mut self,
        mnemonic: Mnemonic,
        kind: Kind,
        sources: &[Place],
        masking: Option<Masking>,
    ) -> Reg {
        let result = self.fresh(kind);
        self.emit(mnemonic, inputs(Arg::Out(result), sources), masking);
        result
    }

    /// [`Self::def`] with CSE: it reuses the result if this block has computed the same already.
    pub fn shared(&mut self, mnemonic: Mnemonic, kind: Kind, sources: &[Place]) -> Reg {
        let key = (mnemonic, kind, SmallVec::from_slice(sources));
        let base = sources.iter().find_map(|source| match source {
            Place::Mem(mem, _) => Some(mem.base),
            _ => None,
        });
        if let Some(&result) = self.known.get(&base).and_then(|known| known.get(&key)) {
            return result;
        }
        let result = self.def(mnemonic, kind, sources);
        self.known.entry(base).or_default().insert(key, result);
        result
    }

    /// An instruction that overwrites its first operand.
    pub fn update(
        &mut self,
        mnemonic: Mnemonic,
        target: impl std::convert::Into<Place>,
        sources: &[Place],
    ) -> Reg {
        self.update_masked(mnemonic, target.into(), sources, None)
    }

    pub fn update_masked(
        &mut self,
        mnemonic: Mnemonic,
        target: Place,
        sources: &[Place],
        masking: Option<Masking>,
    ) -> Reg {
        let old = self.reg(target);
        let new = self.fresh(old.kind);
        self.emit(mnemonic, inputs(Arg::Update(old, new), sources), masking);
        new
    }

    /// An instruction that only sets flags.
    pub fn test(&mut self, mnemonic: Mnemonic, operands: [Place; 2]) {
        self.emit(mnemonic, operands.map(Arg::In), None);
    }

    pub fn store(&mut self, mnemonic: Mnemonic, to: Mem, sources: &[Place], masking: Option<Masking>) {
        // What was read from this memory, such as a broadcast from scratch space, may now be stale.
        if mnemonic != Prefetcht0 {
            self.known.remove(&Some(to.base));
        }
        self.emit(mnemonic, inputs(Arg::At(to), sources), masking);
    }

    pub fn address_of(&mut self, mem: Mem, kind: Kind) -> Reg {
        let result = self.fresh(kind);
        self.emit(Lea, [Arg::Out(result), Arg::At(mem)], None);
        result
    }

    /// A register with the contents of `place`. The flags stay as they are.
    pub fn reg(&mut self, place: Place) -> Reg {
        let (mnemonic, kind) = match place {
            Place::Reg(reg) => return reg,
            Place::Imm(value, kind) if kind.bytes() < 8 || u32::try_from(value).is_ok() => {
                return self.def(Mov, Kind::General(4), &[place.low(4)]).resized(kind.bytes());
            }
            Place::Mem(Mem { bytes: 1 | 2, .. }, kind) => {
                let word = self.def(Movzx, Kind::General(4), &[place]);
                return match kind {
                    Kind::General(bytes) => word.resized(bytes),
                    _ => self.def(Vmovd, kind, &[word.into()]),
                };
            }
            Place::Mem(Mem { bytes: 4, .. }, kind @ Kind::Vector(_)) => (Vmovd, kind),
            Place::Mem(Mem { bytes: 8, .. }, kind @ Kind::Vector(_)) => (Vmovq, kind),
            Place::Mem(_, kind @ Kind::Vector(_)) => (Vmovups, kind),
            Place::Mem(_, kind) | Place::Imm(_, kind) => (Mov, kind),
        };
        self.def(mnemonic, kind, &[place])
    }

    /// The constant vector whose lane `k`, of `lane_bytes`, is `lane(k)`.
    pub fn constant(&mut self, kind: Kind, lane_bytes: u32, lane: impl Fn(u32) -> u64) -> Place {
        let lane = |k: u32| lane(k).to_le_bytes().into_iter().take(lane_bytes as usize);
        let pool = &mut self.program.pool;
        let bytes = (0..kind.bytes() / lane_bytes).flat_map(lane).collect();
        let offset = *self.constants.entry(bytes).or_insert_with_key(|bytes: &Vec<u8>| {
            let offset = pool.len().next_multiple_of(bytes.len());
            pool.resize(offset, 0);
            pool.extend(bytes);
            offset as i32
        });
        Place::Mem(Mem::at(Base::Pool, offset, kind.bytes()), kind)
    }

    pub fn label(&mut self, params: &[Reg]) -> Label {
        let params = params.iter().map(|param| param.vreg).collect();
        self.program.blocks.push(Block { params, ..Block::default() });
        Label(self.program.blocks.len() - 1)
    }

    /// Starts a block, after the last has ended.
    pub fn enter(&mut self, label: Label) {
        let block = &mut self.program.blocks[label.0];
        (block.insts.start, block.is_cold) = (self.program.insts.len(), self.is_cold);
        self.program.order.push(label);
        self.program.layout.push(label);
        self.held = None;
        self.known.clear();
    }

    fn end(&mut self, opcode: Opcode, successors: &[Label], arguments: &[Reg]) {
        self.pseudo(opcode, []);
        let current = self.program.order[self.program.order.len() - 1];
        let block = &mut self.program.blocks[current.0];
        block.insts.end = self.program.insts.len();
        block.successors = successors.into();
        block.arguments = arguments.iter().map(|argument| argument.vreg).collect();
    }

    pub fn jump(&mut self, to: Label, arguments: &[Reg]) {
        self.end(Opcode::Jump, &[to], arguments);
    }

    /// Gives the block for where `cond` holds, and the one for where it does not.
    pub fn branch(&mut self, cond: Cond) -> [Label; 2] {
        let arms = [(); 2].map(|()| self.label(&[]));
        self.end(Opcode::Branch(cond), &arms, &[]);
        arms
    }

    pub fn finish(mut self) -> Program {
        self.end(Opcode::Return, &[], &[]);
        // This is the largest vector of a compilation, and up to half of its capacity is unused.
        self.program.insts.shrink_to_fit();
        self.program
    }
}

fn inputs(first: Arg, sources: &[Place]) -> impl Iterator<Item = Arg> {
    std::iter::once(first).chain(sources.iter().copied().map(Arg::In))
}

/// The shape of an operand that the instruction names.
fn shape(arg: &Arg) -> Option<Shape> {
    Some(match *arg {
        Arg::In(Place::Reg(reg)) | Arg::Out(reg) | Arg::EarlyOut(reg) | Arg::Update(reg, _) => {
            Shape::Reg(reg.kind)
        }
        Arg::InAnywhere(reg) => Shape::Spilled(reg.kind),
        Arg::In(Place::Mem(mem, _)) | Arg::At(mem) => Shape::Mem(mem.bytes),
        Arg::In(Place::Imm(value, _)) => Shape::Imm(value),
        Arg::ImpliedIn(..) | Arg::ImpliedOut(..) => return None,
    })
}
