//! Dead code elimination, and register allocation by `regalloc2`.
//!
//! An operation is emitted where it stands, even if its user then fuses it into another instruction, as a
//! branch does a comparison. The first copy is then dead, and is removed here.

use accfuse_compiler::target::Isa;
use accfuse_compiler::{Error, Result};
use regalloc2::{Block, InstRange, MachineEnv, Operand, OperandKind, Output, PReg, PRegSet, RegClass, VReg};

use super::machine::{Arg, Base, Inst, Opcode, Place, Program};

/// The unit of spill slots.
pub const SLOT_BYTES: usize = 8;

/// The general registers that a kernel must preserve: `rbx`, `rbp` and `r12` to `r15`.
pub const CALLEE_SAVED: [usize; 6] = [3, 5, 12, 13, 14, 15];

/// A program as the allocator sees it. Its blocks are numbered as in [`Program::order`].
pub struct Graph<'p> {
    program: &'p Program,
    machine: MachineEnv,
    vector_bytes: usize,
    pub insts: Vec<&'p Inst>,
    operands: Vec<Operand>,
    /// Where the operands of each instruction start, and then where the last end.
    operand_starts: Vec<usize>,
    ranges: Vec<InstRange>,
    /// The allocator's block for each label.
    pub numbers: Vec<Block>,
    successors: Vec<Vec<Block>>,
    predecessors: Vec<Vec<Block>>,
}

/// Appends the operands of `inst`, in the order in which the encoder asks for their places.
pub fn operands(inst: &Inst, list: &mut Vec<Operand>) {
    let first = list.len();
    let general = |number| PReg::new(number, RegClass::Int);
    for &arg in &inst.args {
        match arg {
            Arg::In(Place::Reg(reg)) => list.push(Operand::reg_use(reg.vreg)),
            Arg::In(Place::Imm(..)) => {}
            Arg::In(Place::Mem(mem, _)) | Arg::At(mem) => {
                if let Base::Reg(base) = mem.base {
                    list.push(Operand::reg_use(base.vreg));
                }
                list.extend(mem.index.map(|(index, _)| Operand::reg_use(index.vreg)));
            }
            Arg::InAnywhere(reg) => list.push(Operand::any_use(reg.vreg)),
            Arg::Out(reg) => list.push(Operand::reg_def(reg.vreg)),
            Arg::EarlyOut(reg) => list.push(Operand::reg_def_at_start(reg.vreg)),
            Arg::Update(old, new) => {
                list.extend([
                    Operand::reg_use(old.vreg),
                    Operand::reg_reuse_def(new.vreg, list.len() - first),
                ]);
            }
            Arg::ImpliedIn(reg, number) => list.push(Operand::reg_fixed_use(reg.vreg, general(number))),
            Arg::ImpliedOut(reg, number) => list.push(Operand::reg_fixed_def(reg.vreg, general(number))),
        }
    }
    list.extend(inst.masking.map(|masking| Operand::reg_use(masking.mask.vreg)));
}

/// Drops what has no effect and sets no register or flag that is read.
pub fn remove_dead_code(program: &mut Program) {
    let (mut is_read, mut list) = (vec![false; program.registers], Vec::new());
    for label in program.order.iter().rev() {
        let (block, mut needed_flags) = (&program.blocks[label.0], 0);
        block.arguments.iter().for_each(|argument| is_read[argument.vreg()] = true);
        for slot in program.insts[block.insts.clone()].iter_mut().rev() {
            let Some(inst) = slot else { continue };
            list.clear();
            operands(inst, &mut list);
            let has_effect = !matches!(inst.opcode, Opcode::Plain(_) | Opcode::Gather(_))
                || matches!(inst.args.first(), Some(Arg::At(_)));
            let is_needed =
                |operand: &Operand| operand.kind() == OperandKind::Def && is_read[operand.vreg().vreg()];
            if has_effect || inst.flags.1 & needed_flags != 0 || list.iter().any(is_needed) {
                needed_flags = needed_flags & !inst.flags.1 | inst.flags.0;
                list.iter().for_each(|operand| is_read[operand.vreg().vreg()] = true);
            } else {
                *slot = None;
            }
        }
    }
}

fn machine(isa: Isa) -> MachineEnv {
    let set = |class, numbers: &mut dyn Iterator<Item = usize>| {
        numbers.fold(PRegSet::empty(), |set, number| set.with(PReg::new(number, class)))
    };
    MachineEnv {
        preferred_regs_by_class: [
            set(RegClass::Int, &mut [0, 1, 2, 6, 7, 8, 9, 10, 11].into_iter()),
            set(RegClass::Float, &mut (0..isa.registers() as usize)),
            // `k0` cannot mask an instruction.
            set(RegClass::Vector, &mut (1..8)),
        ],
        non_preferred_regs_by_class: [
            set(RegClass::Int, &mut CALLEE_SAVED.into_iter()),
            PRegSet::empty(),
            PRegSet::empty(),
        ],
        scratch_by_class: [None, None, Some(PReg::new(0, RegClass::Vector))],
        fixed_stack_slots: Vec::new(),
    }
}

impl<'p> Graph<'p> {
    pub fn new(program: &'p Program, isa: Isa) -> Self {
        let mut numbers = vec![Block::invalid(); program.blocks.len()];
        program.order.iter().enumerate().for_each(|(k, label)| numbers[label.0] = Block::new(k));
        let (insts, operands, ranges, successors) = Default::default();
        let (vector_bytes, predecessors) = (isa.vector_bytes() as usize, vec![Vec::new(); numbers.len()]);
        let operand_starts = vec![0];
        let mut graph = Self {
            program,
            machine: machine(isa),
            vector_bytes,
            insts,
            operands,
            operand_starts,
            ranges,
            numbers,
            successors,
            predecessors,
        };
        for label in &program.order {
            let (block, start) = (&program.blocks[label.0], graph.insts.len());
            for inst in program.insts[block.insts.clone()].iter().flatten() {
                graph.insts.push(inst);
                self::operands(inst, &mut graph.operands);
                graph.operand_starts.push(graph.operands.len());
            }
            graph
                .ranges
                .push(InstRange::new(regalloc2::Inst::new(start), regalloc2::Inst::new(graph.insts.len())));
            let successors: Vec<Block> = block.successors.iter().map(|to| graph.numbers[to.0]).collect();
            successors.iter().for_each(|to| graph.predecessors[to.index()].push(graph.numbers[label.0]));
            graph.successors.push(successors);
        }
        graph
    }

    pub fn allocate(&self) -> Result<Output> {
        let options =
            regalloc2::RegallocOptions { validate_ssa: cfg!(debug_assertions), ..Default::default() };
        regalloc2::run(self, &self.machine, &options).map_err(Error::internal)
    }

    fn block(&self, block: Block) -> &'p super::machine::Block {
        &self.program.blocks[self.program.order[block.index()].0]
    }
}

impl regalloc2::Function for Graph<'_> {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.ranges.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        self.ranges[block.index()]
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.successors[block.index()]
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.block(block).params
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.block(block).is_cold
    }

    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        self.insts[inst.index()].opcode == Opcode::Return
    }

    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        matches!(self.insts[inst.index()].opcode, Opcode::Jump | Opcode::Branch(_))
    }

    fn branch_blockparams(&self, block: Block, _: regalloc2::Inst, _: usize) -> &[VReg] {
        &self.block(block).arguments
    }

    fn inst_operands(&self, inst: regalloc2::Inst) -> &[Operand] {
        &self.operands[self.operand_starts[inst.index()]..self.operand_starts[inst.index() + 1]]
    }

    fn inst_clobbers(&self, inst: regalloc2::Inst) -> PRegSet {
        if !matches!(self.insts[inst.index()].opcode, Opcode::Calls(..)) {
            return PRegSet::empty();
        }
        let sets =
            self.machine.preferred_regs_by_class.iter().chain(&self.machine.non_preferred_regs_by_class);
        sets.fold(PRegSet::empty(), |all, &set| all | set)
    }

    fn num_vregs(&self) -> usize {
        self.program.registers
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == RegClass::Float { self.vector_bytes / SLOT_BYTES } else { 1 }
    }
}
