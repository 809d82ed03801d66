//! Allocates the registers of a program, lays out its blocks, and encodes it as bytes.
//!
//! The constants come first, so that their addresses are known. The frame is aligned to a cache
//! line, and holds the caller's stack pointer, then the scratch space, then the spill slots.

use accfuse_compiler::ir::LINE_BYTES;
use accfuse_compiler::target::Isa;
use accfuse_compiler::{Error, Result};
use cranelift::codegen::binemit::Reloc;
use cranelift_module::{ModuleReloc, ModuleRelocTarget};
use iced_x86::Mnemonic::{self, *};
use iced_x86::{Code, Instruction, OpKind, Register};
use regalloc2::{Allocation, Edit, Function, InstOrEdit, Output, PReg, RegClass};
use smallvec::SmallVec;

use super::allocate::{CALLEE_SAVED, Graph, SLOT_BYTES};
use super::forms::{Forms, Shape, blank, immediate};
use super::machine::{Arg, Base, CALLEE_PARAMETERS, Call, Inst, Kind, Label, Mem, Opcode, Place, Program};
use crate::code::{MAX_FRAME_BYTES, frame_too_large};
use crate::link::Role;
use crate::object::Object;

const PAGE: usize = 4096;
const RAX: Operand = Operand::Reg(Kind::General(8), 0);
const RSP: Operand = Operand::Reg(Kind::General(8), 4);

/// An operand in its final place.
#[derive(Debug, Clone, Copy)]
enum Operand {
    Reg(Kind, usize),
    Mem(Shape, Address),
    Imm(i64),
}

#[derive(Debug, Clone, Copy)]
struct Address {
    base: Register,
    index: Register,
    scale: u32,
    offset: i64,
}

impl Address {
    fn on_stack(offset: usize) -> Self {
        Self { base: Register::RSP, index: Register::None, scale: 1, offset: offset as i64 }
    }
}

struct Encoder<'a> {
    isa: Isa,
    forms: &'a Forms,
    iced: iced_x86::Encoder,
    len: usize,
    spill_start: usize,
    /// The end of each jump, and its target.
    jumps: Vec<(usize, Label)>,
    calls: &'a [Call],
    relocations: Vec<ModuleReloc>,
}

pub fn encode(program: &Program, role: Role, isa: Isa, forms: &Forms) -> Result<Object> {
    let graph = Graph::new(program, isa);
    let places = graph.allocate()?;
    let spill_start = LINE_BYTES + (program.frame_bytes as usize).next_multiple_of(LINE_BYTES);
    let frame = (spill_start + places.num_spillslots * SLOT_BYTES).next_multiple_of(LINE_BYTES);
    if frame > MAX_FRAME_BYTES as usize {
        return Err(frame_too_large());
    }
    let mut iced = iced_x86::Encoder::new(64);
    iced.set_buffer(program.pool.clone());
    let (len, calls, (jumps, relocations)) = (program.pool.len(), &program.calls[..], Default::default());
    let mut encoder = Encoder { isa, forms, iced, len, spill_start, jumps, calls, relocations };
    encoder.pad(LINE_BYTES);
    let (entry, saved) = (encoder.len, saved_registers(program, role, &places));
    let has_frame = role == Role::Kernel || frame > LINE_BYTES;
    if has_frame {
        encoder.prologue(&saved, frame)?;
    }

    // Jump threading: a block that only jumps is left out, and its predecessors go straight to its target.
    let steps = |label: Label| places.block_insts_and_edits(&graph, graph.numbers[label.0]);
    let only_jumps = |label: Label| matches!(steps(label).next(), Some(InstOrEdit::Inst(inst)) if graph.insts[inst.index()].opcode == Opcode::Jump);
    let target = |mut label: Label| {
        while only_jumps(label) {
            label = program.blocks[label.0].successors[0];
        }
        label
    };
    let mut layout: Vec<Label> = program.layout.iter().copied().filter(|&label| !only_jumps(label)).collect();
    layout.sort_by_key(|label| program.blocks[label.0].is_cold);
    let mut starts = vec![0; program.blocks.len()];
    let mut falls_through = true;
    for (k, &label) in layout.iter().enumerate() {
        let (block, next) = (&program.blocks[label.0], layout.get(k + 1).copied());
        if block.is_aligned && !falls_through {
            encoder.pad(LINE_BYTES);
        }
        starts[label.0] = encoder.len;
        for step in steps(label) {
            match step {
                InstOrEdit::Edit(&Edit::Move { from, to }) => encoder.copy(from, to)?,
                InstOrEdit::Inst(inst) if graph.insts[inst.index()].opcode == Opcode::Exit => {
                    encoder.epilogue(&saved, has_frame, role)?
                }
                InstOrEdit::Inst(inst) => {
                    encoder.inst(graph.insts[inst.index()], places.inst_allocs(inst))?
                }
            }
        }
        let last = graph.block_insns(graph.numbers[label.0]).last();
        let mut targets: SmallVec<[Label; 2]> = block.successors.iter().map(|&to| target(to)).collect();
        if let Opcode::Branch(mut cond) = graph.insts[last.index()].opcode {
            if Some(targets[0]) == next
                || !program.blocks[targets[0].0].is_cold && program.blocks[targets[1].0].is_cold
            {
                cond = cond.negated();
                targets.swap(0, 1);
            }
            encoder.jump(cond.jump(), targets.remove(0))?;
        }
        falls_through = next.is_some() && targets.first().copied() == next;
        match targets.first() {
            Some(_) if falls_through => {}
            Some(&to) => encoder.jump(Jmp, to)?,
            None => encoder.epilogue(&saved, has_frame, role)?,
        }
    }
    let mut bytes = encoder.iced.take_buffer();
    for (end, to) in encoder.jumps {
        bytes[end - 4..end].copy_from_slice(&(starts[to.0] as i32 - end as i32).to_le_bytes());
    }
    Ok(Object { bytes, entry, alignment: LINE_BYTES as u64, relocations: encoder.relocations })
}

/// The registers that must be preserved. A callee preserves none, so a kernel with calls saves them all.
fn saved_registers(program: &Program, role: Role, places: &Output) -> Vec<Operand> {
    let moved = places.edits.iter().map(|(_, Edit::Move { to, .. })| to);
    let used: regalloc2::PRegSet = places
        .allocs
        .iter()
        .chain(moved)
        .filter_map(|place| place.as_reg())
        .fold(Default::default(), |set, reg| set.with(reg));
    let may_change = |number| !program.calls.is_empty() || used.contains(PReg::new(number, RegClass::Int));
    let saved = CALLEE_SAVED.into_iter().filter(|&number| role == Role::Kernel && may_change(number));
    saved.map(|number| Operand::Reg(Kind::General(8), number)).collect()
}

fn register(kind: Kind, number: usize) -> Register {
    let first = match kind {
        // `ah` to `bh` lie between the first four and the rest.
        Kind::General(1) if number >= 4 => Register::AH,
        Kind::General(1) => Register::AL,
        Kind::General(2) => Register::AX,
        Kind::General(4) => Register::EAX,
        Kind::General(_) => Register::RAX,
        Kind::Vector(16) => Register::XMM0,
        Kind::Vector(32) => Register::YMM0,
        Kind::Vector(_) => Register::ZMM0,
        Kind::Mask => Register::K0,
    };
    first + number as u32
}

impl Encoder<'_> {
    fn pad(&mut self, alignment: usize) {
        const TRAP: u8 = 0xcc;
        while !self.len.is_multiple_of(alignment) {
            self.iced.write_u8(TRAP);
            self.len += 1;
        }
    }

    /// The frame grows a page at a time, so that it cannot step over the stack's guard.
    fn prologue(&mut self, saved: &[Operand], frame: usize) -> Result<()> {
        saved.iter().try_for_each(|&reg| self.write(Push, &[reg]))?;
        self.write(Mov, &[RAX, RSP])?;
        self.write(And, &[RSP, Operand::Imm(-(LINE_BYTES as i64))])?;
        let step = PAGE - LINE_BYTES;
        for done in (0..frame).step_by(step) {
            self.write(Sub, &[RSP, Operand::Imm(step.min(frame - done) as i64)])?;
            self.write(Mov, &[Operand::Mem(Shape::Mem(8), Address::on_stack(0)), RAX])?;
        }
        Ok(())
    }

    fn epilogue(&mut self, saved: &[Operand], has_frame: bool, role: Role) -> Result<()> {
        if has_frame {
            self.write(Mov, &[RSP, Operand::Mem(Shape::Mem(8), Address::on_stack(0))])?;
        }
        saved.iter().rev().try_for_each(|&reg| self.write(Pop, &[reg]))?;
        if role == Role::Kernel {
            self.write(Vzeroupper, &[])?;
        }
        self.instruction(&Instruction::with(Code::Retnq))
    }

    fn jump(&mut self, mnemonic: Mnemonic, to: Label) -> Result<()> {
        let jump = Instruction::with_branch(self.forms.jump(mnemonic).code, self.len as u64);
        self.instruction(&jump.map_err(Error::internal)?)?;
        self.jumps.push((self.len, to));
        Ok(())
    }

    fn call(&mut self, Call { callee, offsets }: &Call) -> Result<()> {
        for (&offset, number) in offsets.iter().zip(CALLEE_PARAMETERS) {
            let slot = Operand::Mem(Shape::Mem(0), Address::on_stack(LINE_BYTES + offset as usize));
            self.write(Lea, &[Operand::Reg(Kind::General(8), number), slot])?;
        }
        let call = Instruction::with_branch(Code::Call_rel32_64, self.len as u64);
        self.instruction(&call.map_err(Error::internal)?)?;
        let (offset, name) = (self.len as u32 - 4, ModuleRelocTarget::user(0, (*callee).into()));
        self.relocations.push(ModuleReloc { offset, kind: Reloc::X86CallPCRel4, name, addend: -4 });
        Ok(())
    }

    /// A register of `kind`, or the slot that stands in for it.
    fn operand(&self, kind: Kind, place: Allocation) -> Operand {
        match place.as_reg() {
            Some(reg) => Operand::Reg(kind, reg.hw_enc()),
            None => Operand::Mem(
                Shape::Spilled(kind),
                Address::on_stack(self.spill_start + place.index() * SLOT_BYTES),
            ),
        }
    }

    fn copy(&mut self, from: Allocation, to: Allocation) -> Result<()> {
        let reg = from.as_reg().or(to.as_reg()).expect("the allocator moves through a register");
        let (mnemonic, kind) = match reg.class() {
            RegClass::Int => (Mov, Kind::General(8)),
            RegClass::Float => (Vmovaps, Kind::Vector(self.isa.vector_bytes())),
            RegClass::Vector => (Kmovq, Kind::Mask),
        };
        let operands = [to, from].map(|place| match self.operand(kind, place) {
            Operand::Mem(_, address) => Operand::Mem(Shape::Mem(kind.bytes()), address),
            reg => reg,
        });
        self.write(mnemonic, &operands)
    }

    fn inst(&mut self, inst: &Inst, places: &[Allocation]) -> Result<()> {
        let mut places = places.iter().copied();
        let mut next = || places.next().expect("each operand has a place");
        let mut operands = SmallVec::<[Operand; 5]>::new();
        for &arg in &inst.args {
            match arg {
                Arg::In(Place::Reg(reg)) | Arg::InAnywhere(reg) | Arg::Out(reg) | Arg::EarlyOut(reg) => {
                    operands.push(self.operand(reg.kind, next()));
                }
                Arg::Update(reg, _) => operands.push(self.operand(reg.kind, [next(), next()][1])),
                Arg::In(Place::Mem(mem, _)) | Arg::At(mem) => operands.push(memory(mem, &mut next)),
                Arg::In(Place::Imm(value, _)) => operands.push(Operand::Imm(value)),
                Arg::ImpliedIn(..) | Arg::ImpliedOut(..) => _ = next(),
            }
        }
        match inst.opcode {
            Opcode::Plain(mnemonic) => {
                let masking = inst.masking.map(|masking| (number(next()), masking.zeroes));
                self.write_masked(mnemonic, &operands, masking)
            }
            Opcode::Gather(mnemonic) => {
                let [result, from, mask] = [0, 1, 2].map(|k| operands[k]);
                self.write(Vxorps, &[result; 3])?;
                if let Operand::Reg(Kind::Mask, number) = mask {
                    self.write(Kxnorw, &[mask; 3])?;
                    return self.write_masked(mnemonic, &[result, from], Some((number, false)));
                }
                self.write(Vpcmpeqd, &[mask; 3])?;
                self.write(mnemonic, &operands)
            }
            Opcode::Calls(start, end) => {
                self.calls[start as usize..end as usize].iter().try_for_each(|call| self.call(call))
            }
            Opcode::Entry | Opcode::Branch(_) | Opcode::Jump | Opcode::Exit | Opcode::Return => Ok(()),
        }
    }

    fn write(&mut self, mnemonic: Mnemonic, operands: &[Operand]) -> Result<()> {
        self.write_masked(mnemonic, operands, None)
    }

    fn write_masked(
        &mut self,
        mnemonic: Mnemonic,
        operands: &[Operand],
        masking: Option<(usize, bool)>,
    ) -> Result<()> {
        let shape = |operand: &Operand| match *operand {
            Operand::Reg(kind, _) => Shape::Reg(kind),
            Operand::Mem(shape, _) => shape,
            Operand::Imm(value) => Shape::Imm(value),
        };
        let shapes: SmallVec<[Shape; 5]> = operands.iter().map(shape).collect();
        let needs_evex =
            masking.is_some() || operands.iter().any(|operand| matches!(operand, Operand::Reg(_, 16..)));
        let form = (self.forms.find(mnemonic, &shapes, needs_evex))
            .ok_or_else(|| Error::internal(format!("{:?} has no {mnemonic:?} of {operands:?}", self.isa)))?;
        let mut instruction = blank(form.code);
        for ((k, &operand), &slot) in (0..).zip(operands).zip(form.slots) {
            match operand {
                Operand::Reg(kind, number) => instruction.set_op_register(k, register(kind, number)),
                Operand::Mem(_, Address { base, index, scale, offset }) => {
                    instruction.set_op_kind(k, OpKind::Memory);
                    instruction.set_memory_base(base);
                    instruction.set_memory_index(index);
                    instruction.set_memory_index_scale(scale);
                    instruction.set_memory_displacement64(offset as u64);
                    // The encoder takes a size of 1 to mean the shortest that fits.
                    instruction.set_memory_displ_size(u32::from(offset != 0));
                }
                Operand::Imm(value) => {
                    instruction.set_op_kind(k, immediate(slot).expect("the form takes it").0);
                    instruction.set_immediate_i64(k, value);
                }
            }
        }
        if let Some((mask, zeroes)) = masking {
            instruction.set_op_mask(register(Kind::Mask, mask));
            instruction.set_zeroing_masking(zeroes);
        }
        self.instruction(&instruction)
    }

    fn instruction(&mut self, instruction: &Instruction) -> Result<()> {
        let written = self.iced.encode(instruction, self.len as u64);
        self.len += written.map_err(|error| Error::internal(format!("{:?}: {error}", instruction.code())))?;
        Ok(())
    }
}

fn number(place: Allocation) -> usize {
    place.as_reg().expect("it was asked for in a register").hw_enc()
}

fn memory(mem: Mem, next: &mut impl FnMut() -> Allocation) -> Operand {
    let (base, start) = match mem.base {
        Base::Reg(_) => (register(Kind::General(8), number(next())), 0),
        Base::Frame => (Register::RSP, LINE_BYTES as i64),
        Base::Pool => (Register::RIP, 0),
    };
    let (index, scale) =
        mem.index.map_or((Register::None, 1), |(index, scale)| (register(index.kind, number(next())), scale));
    let shape =
        if index.is_vector_register() { Shape::Gathered(index.size() as u32) } else { Shape::Mem(mem.bytes) };
    Operand::Mem(shape, Address { base, index, scale, offset: start + i64::from(mem.offset) })
}
