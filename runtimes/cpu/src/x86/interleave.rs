//! List scheduling of long blocks of vector instructions.
//!
//! A closure lists its dependency chains one after another, such as the S-boxes of a hash. An out-of-order
//! processor looks ahead by about a hundred instructions, so it sees too few chains at once to fill its
//! execution units. Wherever the next instruction would wait for an operand, a later one is moved up, as
//! long as there are registers for it.

use std::collections::BTreeSet;
use std::ops::Range;

use accfuse_compiler::target::Isa;
use iced_x86::Mnemonic::*;
use regalloc2::{OperandKind, RegClass, VReg};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::allocate::operands;
use super::machine::{Arg, Base, Inst, Kind, Mem, Opcode, Place, Program};

/// The fewest vector instructions that are worth reordering. The processor does as well by itself on fewer.
const LEAST_LEN: usize = 96;
/// How far a step may be moved up.
const WINDOW: usize = 320;
const STEPS_PER_CYCLE: usize = 4;
/// Registers that are left free for the temporaries of a step, and since the allocator does not pack
/// perfectly.
const SPARE_REGISTERS: i32 = 2;

/// Reorders the stretches of instructions between calls and jumps.
pub fn interleave(program: &mut Program, isa: Isa) {
    let is_plain =
        |slot: &Option<Inst>| slot.as_ref().is_none_or(|inst| matches!(inst.opcode, Opcode::Plain(_)));
    let mut stretches = Vec::new();
    for (number, block) in program.blocks.iter().enumerate().filter(|(_, block)| !block.is_cold) {
        let mut start = block.insts.start;
        for part in program.insts[block.insts.clone()].split(|slot| !is_plain(slot)) {
            if part.iter().flatten().filter(|inst| reads_vector(inst)).count() >= LEAST_LEN {
                stretches.push((number, start..start + part.len()));
            }
            start += part.len() + 1;
        }
    }
    if stretches.is_empty() {
        return;
    }
    let liveness = Liveness::of(program);
    for (block, range) in stretches {
        let insts = Vec::from_iter(program.insts[range.clone()].iter_mut().filter_map(Option::take));
        let outlives = |vreg: VReg| liveness.is_live_at(vreg, block, range.end);
        let order = Stretch::new(&insts, outlives, isa.registers() as i32).order();
        let mut insts = Vec::from_iter(insts.into_iter().map(Some));
        for (slot, k) in program.insts[range].iter_mut().zip(order) {
            *slot = insts[k].take();
        }
    }
}

/// The registers that an instruction reads, and those that it sets.
fn registers(inst: &Inst) -> [SmallVec<[VReg; 4]>; 2] {
    let mut list = Vec::new();
    operands(inst, &mut list);
    [OperandKind::Use, OperandKind::Def].map(|kind| {
        list.iter().filter(|operand| operand.kind() == kind).map(|operand| operand.vreg()).collect()
    })
}

fn is_vector(vreg: &VReg) -> bool {
    vreg.class() == RegClass::Float
}

fn reads_vector(inst: &Inst) -> bool {
    inst.args.iter().any(|arg| {
        matches!(arg, Arg::In(Place::Reg(reg)) | Arg::InAnywhere(reg) | Arg::Update(reg, _) if is_vector(&reg.vreg))
    })
}

/// In cycles. It errs on the high side.
fn latency(inst: &Inst) -> usize {
    match inst.opcode {
        Opcode::Plain(Vpmuludq | Vpmuldq | Vpmulld | Vpmullq | Vpmadd52luq | Vpmadd52huq | Vpclmulqdq) => 4,
        Opcode::Plain(Vmulps | Vmulpd | Vfmadd231ps | Vfmadd231pd | Vfnmadd231ps | Vfnmadd231pd) => 4,
        Opcode::Plain(Vpcmpuq | Vpcmpq | Vpcmpud | Vpcmpd) => 4,
        _ => 2,
    }
}

/// Where each register is read last in each block, and the blocks that it outlives.
struct Liveness {
    last_reads: FxHashMap<(VReg, usize), usize>,
    outlived: FxHashSet<(VReg, usize)>,
}

impl Liveness {
    fn of(program: &Program) -> Self {
        let (mut defining_blocks, mut last_reads) = (vec![0; program.registers], FxHashMap::default());
        let mut predecessors = vec![Vec::new(); program.blocks.len()];
        for (number, block) in program.blocks.iter().enumerate() {
            block.successors.iter().for_each(|to| predecessors[to.0].push(number));
            block.params.iter().for_each(|param| defining_blocks[param.vreg()] = number);
            for place in block.insts.clone() {
                let [reads, sets] = program.insts[place].as_ref().map(registers).unwrap_or_default();
                sets.iter().for_each(|vreg| defining_blocks[vreg.vreg()] = number);
                last_reads.extend(reads.into_iter().map(|vreg| ((vreg, number), place)));
            }
            last_reads.extend(block.arguments.iter().map(|&vreg| ((vreg, number), block.insts.end)));
        }
        let (mut outlived, mut pending) = (FxHashSet::default(), Vec::new());
        for &(vreg, block) in last_reads.keys().filter(|(vreg, _)| is_vector(vreg)) {
            pending.push(block);
            while let Some(block) = pending.pop() {
                if block != defining_blocks[vreg.vreg()] {
                    pending.extend(
                        predecessors[block].iter().filter(|&&before| outlived.insert((vreg, before))),
                    );
                }
            }
        }
        Self { last_reads, outlived }
    }

    fn is_live_at(&self, vreg: VReg, block: usize, place: usize) -> bool {
        let last = self.last_reads.get(&(vreg, block));
        last.is_some_and(|&last| last >= place) || self.outlived.contains(&(vreg, block))
    }
}

/// What is scheduled as one: an instruction that reads a vector, together with those just before it that
/// read none, such as its loads, and the one that makes its mask.
#[derive(Default)]
struct Step {
    insts: Range<usize>,
    latency: usize,
    /// The vectors of earlier steps that it reads, by their places in [`Stretch::readers`].
    reads: SmallVec<[usize; 4]>,
    /// How many vectors it gives to later steps.
    gives: i32,
    /// Whether it must not move up, since it sets a general or mask register, whose pressure is not
    /// tracked.
    stays: bool,
    /// The steps that come after it, and whether each must also wait for its result.
    successors: SmallVec<[(usize, bool); 4]>,
    /// How many of its predecessors are not yet scheduled.
    awaited: usize,
    /// The time from which its operands are ready.
    ready_at: usize,
}

/// The dependency graph of a run of instructions with no call or jump among them.
struct Stretch {
    steps: Vec<Step>,
    /// The steps that are yet to read each vector. One that outlives the stretch has a reader past its end.
    readers: Vec<Vec<usize>>,
    /// How many more vectors may be live before each step.
    room: Vec<i32>,
}

impl Stretch {
    fn new(insts: &[Inst], outlives: impl Fn(VReg) -> bool, registers_count: i32) -> Self {
        let (mut steps, mut last_in_order) = (Vec::<Step>::new(), None);
        let (mut setters, mut readers) = (FxHashMap::default(), FxHashMap::<VReg, Vec<usize>>::default());
        let sets_mask =
            |inst: &Inst| matches!(inst.args.first(), Some(Arg::Out(reg)) if reg.kind == Kind::Mask);
        for (number, own) in
            insts.chunk_by(|a, b| !reads_vector(a) || sets_mask(a) && b.masking.is_some()).enumerate()
        {
            let start = steps.last().map_or(0, |step| step.insts.end);
            let (mut awaited, mut keeps_order) = (SmallVec::<[(usize, bool); 4]>::new(), false);
            for inst in own {
                let [reads, sets] = registers(inst);
                for vreg in reads.into_iter().filter(|vreg| setters.get(vreg) != Some(&number)) {
                    awaited.extend(setters.get(&vreg).map(|&setter| (setter, true)));
                    let list = readers.entry(vreg).or_default();
                    list.extend((list.last() != Some(&number)).then_some(number));
                }
                setters.extend(sets.into_iter().map(|vreg| (vreg, number)));
                // Memory and the flags are used in the order given.
                keeps_order |= inst.flags != (0, 0) || inst.args.iter().any(touches_memory);
            }
            if keeps_order {
                awaited.extend(last_in_order.replace(number).map(|before| (before, false)));
            }
            awaited.iter().for_each(|&(before, waits)| steps[before].successors.push((number, waits)));
            let (insts, latency) =
                (start..start + own.len(), own.iter().filter(|inst| reads_vector(inst)).map(latency).sum());
            steps.push(Step { insts, latency, awaited: awaited.len(), ..Step::default() });
        }

        let (end, mut changes) = (steps.len(), vec![0; steps.len() + 2]);
        setters.keys().filter(|&&vreg| outlives(vreg)).for_each(|&vreg| _ = readers.entry(vreg).or_default());
        let mut lists = Vec::new();
        for (vreg, mut list) in readers {
            let setter = setters.get(&vreg).copied();
            if !is_vector(&vreg) {
                setter.into_iter().for_each(|setter| steps[setter].stays = true);
                continue;
            }
            list.iter().for_each(|&reader| steps[reader].reads.push(lists.len()));
            list.extend(outlives(vreg).then_some(end));
            setter.into_iter().for_each(|setter| steps[setter].gives += 1);
            changes[setter.map_or(0, |setter| setter + 1)] += 1;
            changes[list[list.len() - 1] + 1] -= 1;
            lists.push(list);
        }
        // Where many vectors are spilled anyway, a few more cost little.
        let room = changes.iter().scan(0, |live, change| {
            *live += change;
            let free = registers_count - SPARE_REGISTERS - *live;
            Some(if free >= 0 { free } else { (-free).min(registers_count / 2) })
        });
        Self { steps, readers: lists, room: room.collect() }
    }

    /// The places of its instructions, in their new order.
    fn order(mut self) -> Vec<usize> {
        let mut free = BTreeSet::from_iter((0..self.steps.len()).filter(|&k| self.steps[k].awaited == 0));
        let (mut order, mut time) = (Vec::new(), 0);
        // The first step that is not yet taken waits for no other, so it is the least of the free ones.
        while let Some(&first) = free.first() {
            let may_go = |&&k: &&usize| self.steps[k].ready_at <= time && (k == first || self.fits(first, k));
            let Some(&k) = free.range(..first + WINDOW).find(may_go) else {
                time += STEPS_PER_CYCLE;
                continue;
            };
            free.remove(&k);
            self.advance(first, k);
            order.extend(self.steps[k].insts.clone());
            let done = time + self.steps[k].latency * STEPS_PER_CYCLE;
            for (next, waits) in std::mem::take(&mut self.steps[k].successors) {
                let step = &mut self.steps[next];
                (step.awaited, step.ready_at) =
                    (step.awaited - 1, step.ready_at.max(if waits { done } else { 0 }));
                free.extend((step.awaited == 0).then_some(next));
            }
            time += 1;
        }
        order
    }

    /// Whether there are registers for step `k` to go before `first`.
    fn fits(&self, first: usize, k: usize) -> bool {
        let step = &self.steps[k];
        let more =
            step.gives - step.reads.iter().filter(|&&vector| self.readers[vector] == [k]).count() as i32;
        !step.stays && (more <= 0 || self.room[first..=k].iter().all(|&room| room >= more))
    }

    /// Updates the register pressure for step `k` moving before `first`: its results are live sooner, and
    /// the operands that it reads last die sooner.
    fn advance(&mut self, first: usize, k: usize) {
        let step = &self.steps[k];
        self.room[first..=k].iter_mut().for_each(|room| *room -= step.gives);
        for &vector in &step.reads {
            let list = &mut self.readers[vector];
            let place = list.binary_search(&k).expect("it is a reader");
            list.remove(place);
            if place == list.len() {
                self.room[list.last().map_or(first, |last| last + 1)..=k]
                    .iter_mut()
                    .for_each(|room| *room += 1);
            }
        }
    }
}

/// Loads from the constant pool do not count.
fn touches_memory(arg: &Arg) -> bool {
    matches!(arg, Arg::At(_) | Arg::In(Place::Mem(Mem { base: Base::Reg(_) | Base::Frame, .. }, _)))
}
