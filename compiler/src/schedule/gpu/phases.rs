//! Joins the shaders of some [`Phases`] into one routine, whose workgroups each take a *band* of rows.
//!
//! A phase is the shader that its kernel has alone, for a dispatch over the band. The workgroup plays each
//! workgroup of that dispatch in turn. What a later phase reads waits in shared memory, and so does an
//! input that several read. So a softmax loads and stores each element once.

use std::sync::Arc;

use super::shader::Arg;
use super::tiling::floor_power;
use super::{Schedule, limits};
use crate::analysis::{PhaseLaunch, Rows};
use crate::build::{Val, inline};
use crate::ir::{Access, Memory, Op, Type};
use crate::kernel::{Assumptions, Kernel, Link, Phase, Phases, Variant};
use crate::schedule::routine::{Routine, Team};
use crate::status::Reporting;
use crate::target::Target;

/// The positions of a band that each invocation should take, and the most that it may take if one row is
/// longer than that.
const DEPTH: u64 = 4;
const MOST_DEPTH: u64 = 64;
/// A costlier kernel gains little, or has a loop, which might outlast a driver's budget of iterations.
const MOST_COST: usize = 900;

/// The arguments that follow the number of units: the rows, those of a band, and then the length of a row
/// of each shared column.
const ROWS: usize = 1;
const BAND: usize = 2;
const LENS: usize = 3;
/// The arguments in front of those of each kernel: its units in a row, and [`Arg::Shape`].
const PHASE_ARGUMENTS: usize = 2;

/// All that the routine of some phases depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Phased {
    phases: Arc<Phases>,
    variants: Vec<Variant>,
    /// The columns in shared memory, each with its capacity: a power of two, so that few lengths compile.
    shared: Vec<(Link, u64)>,
}

/// Whether a kernel can be a phase. Its shader must not have tiles of its own, nor share words among invocations.
pub(crate) fn can_be_phase(kernel: &Arc<Kernel>, target: &Target) -> bool {
    let is_plain = kernel.cost() <= MOST_COST
        && !kernel.is_recurrence()
        && kernel.outputs().all(|ty| ty.bytes() >= 4)
        && !kernel.funcs().any(|func| func.any(|inst| inst.ty.part().bits() > 64));
    let assumptions = Assumptions::new(true, Default::default());
    is_plain && {
        let variant = Variant { kernel: kernel.clone(), assumptions, reporting: Reporting::Fast };
        let Schedule { tiling, tiles, product, .. } = Schedule::in_single_elements(&variant, target);
        product.is_none()
            && tiles.is_none()
            && !tiling.is_across
            && tiling.workgroup_size == limits(target).workgroup_size
    }
}

impl Phased {
    /// The routine for a launch, with its arguments, unless a band does not fit a workgroup or a check may
    /// fail.
    pub fn of(
        phases: &Arc<Phases>,
        rows: &Rows,
        launches: &[(&PhaseLaunch, &Schedule)],
        input_lens: &[u64],
        target: &Target,
    ) -> Option<(Self, Vec<u64>)> {
        let (gpu, size) = (limits(target), u64::from(limits(target).workgroup_size));
        let longest = launches.iter().map(|(launch, _)| launch.size() / rows.count).max()?;
        let variants = Vec::from_iter(launches.iter().map(|(_, schedule)| schedule.variant.clone()));
        let outputs = (0..phases.outputs.len()).map(|k| rows.lens[&Link::Output(k)] * rows.count);
        let lens = input_lens.iter().copied().chain(outputs);
        let bindings: u64 =
            phases.inputs.iter().chain(&phases.outputs).zip(lens).map(|(&ty, len)| gpu.pieces(ty, len)).sum();
        if longest > MOST_DEPTH * size
            || bindings > target.max_columns as u64
            || variants.iter().any(|variant| variant.can_fault() || !variant.assumptions.is_small)
            || launches.iter().any(|(_, schedule)| schedule.tiles.is_some() || schedule.product.is_some())
        {
            return None;
        }
        let band = floor_power(DEPTH * size / longest);
        let bytes = |ty| u64::from(Access::of(Memory::Shared(0), ty).stride);
        let totals =
            launches.iter().flat_map(|(launch, _)| launch.kernel.outputs().skip(launch.kernel.stored));
        let mut room = u64::from(gpu.shared_bytes).checked_sub(totals.map(|ty| size * bytes(ty)).sum())?;
        let mut shared = Vec::new();
        // The inputs come last, since they can be loaded again if there is no room for them.
        for (&link, &len) in rows.lens.iter().rev() {
            let (ty, capacity, is_input) =
                (phases.ty(link), (band * len).next_power_of_two(), matches!(link, Link::Input(_)));
            match room.checked_sub(capacity * bytes(ty)) {
                _ if phases.readers(link) <= usize::from(is_input) || ty.bytes() < 4 => {}
                Some(rest) => {
                    room = rest;
                    shared.push((link, capacity));
                }
                None if is_input => {}
                None => return None,
            }
        }
        let mut arguments = vec![rows.count.div_ceil(band), rows.count, band];
        arguments.extend(shared.iter().map(|(link, _)| rows.lens[link]));
        for (launch, schedule) in launches {
            let [columns, own_rows] = [Kernel::COLUMNS, Kernel::ROWS].map(|k| launch.arguments[k]);
            let units = if launch.kernel.folds.is_empty() { launch.size() } else { own_rows } / rows.count;
            // A band has few rows, so more invocations share each than in a dispatch.
            let spread = floor_power(size / (units * band)).min(columns.next_power_of_two());
            let lanes = u64::from(schedule.tiling.lanes(own_rows, columns)).max(spread);
            arguments.extend([units, lanes.ilog2().into()].iter().chain(launch.arguments));
        }
        Some((Self { phases: phases.clone(), variants, shared }, arguments))
    }

    /// Builds the routine.
    pub fn routine(&self, target: &Target) -> Routine {
        let mut argument_count = LENS + self.shared.len();
        let (func, team_size) = Team::build(target, limits(target).workgroup_size, |team, unit| {
            let first_row = unit * team.argument(BAND);
            let rows = (team.argument(ROWS) - first_row).min(team.argument(BAND));
            let shared = (LENS..).zip(&self.shared).map(|(argument, &(link, capacity))| {
                (link, team.scratch(self.phases.ty(link), capacity), team.argument(argument))
            });
            let band = Band { team, first_row, rows, shared: shared.collect() };
            band.stage_inputs(&self.phases, limits(target).workgroup_size);
            for (phase, variant) in self.phases.phases.iter().zip(&self.variants) {
                band.run(phase, &Schedule::in_single_elements(variant, target), argument_count);
                argument_count += PHASE_ARGUMENTS + variant.kernel.argument_count;
            }
        });
        let cost: usize = self.variants.iter().map(|variant| variant.kernel.cost()).sum();
        let Phases { inputs, outputs, .. } = Phases::clone(&self.phases);
        Routine {
            func,
            inputs,
            outputs,
            argument_count,
            team_size,
            unit_cost: cost as u64 * DEPTH * u64::from(team_size),
        }
    }
}

/// The rows of one workgroup.
struct Band<'b> {
    team: Team<'b>,
    first_row: Val<'b>,
    rows: Val<'b>,
    /// Each column in shared memory, with its place there and the length of its rows.
    shared: Vec<(Link, Access, Val<'b>)>,
}

impl<'b> Band<'b> {
    /// Where an element of a column is in shared memory, if it is there.
    fn cell(&self, link: Link, index: Val<'b>) -> Option<(Access, Val<'b>)> {
        let &(_, access, len) = self.shared.iter().find(|shared| shared.0 == link)?;
        Some((access, index.cast(Type::U32) - self.first_row * len))
    }

    fn stage_inputs(&self, phases: &Phases, size: u32) {
        let b = self.team.b;
        for &(link, cells, len) in &self.shared {
            let (Link::Input(input), ty) = (link, phases.ty(link)) else { continue };
            let load = |k| b.load(Access::of(Memory::Input(input as u32), ty), ty, self.first_row * len + k);
            let copy = |state: &[Val<'b>]| {
                b.store(cells, state[0], load(state[0]));
                vec![state[0] + size]
            };
            b.repeat(&[b.op(Op::LocalId, Type::U32, &[])], |state| state[0].lt(self.rows * len), copy);
        }
        b.barrier();
    }

    /// Runs a phase whose arguments start at `first_argument`.
    fn run(&self, phase: &Phase, schedule: &Schedule, first_argument: usize) {
        let (team @ Team { b, .. }, func) = (self.team, schedule.build());
        let [units, lane_bits] = [0, 1].map(|k| team.argument(first_argument + k));
        let (first, count) = (self.first_row * units, self.rows * units);
        let per_group = match schedule.kernel.folds.is_empty() {
            true => count.like(schedule.tiling.tile()),
            false => count.like(schedule.workgroup_size()) >> (lane_bits & 31),
        };
        let first_scratch = b.adopt_scratch(&func);
        team.in_turn(team.index(0)..(count + per_group - 1) / per_group, |group| {
            inline(b, &func, &[], |inst, args| match inst.op {
                Op::GroupId => Some(group),
                Op::Argument(word) => Some(match word.checked_sub(schedule.first_dispatch_word()) {
                    None => {
                        b.op(Op::Argument(word + 2 * (first_argument + PHASE_ARGUMENTS) as u32), inst.ty, &[])
                    }
                    Some(own) if own == Arg::First as u32 => first,
                    Some(own) if own == Arg::Count as u32 => count,
                    Some(own) if own == Arg::Shape as u32 => lane_bits,
                    Some(_) => unreachable!("only faults and later passes need the other arguments"),
                }),
                op => Some(self.access(phase, first_scratch, op, op.access()?, inst.ty, args)),
            });
            b.barrier();
        });
    }

    /// Redirects a load or a store of a phase to the routine's columns, or to shared memory.
    fn access(
        &self,
        phase: &Phase,
        first_scratch: u32,
        op: Op,
        access: Access,
        ty: Type,
        args: &[Val<'b>],
    ) -> Val<'b> {
        let b = self.team.b;
        let moved = |memory| {
            let access = Access { memory, ..access };
            b.op(if op.has_effect() { Op::Store(access) } else { Op::Load(access) }, ty, args)
        };
        match access.memory {
            Memory::Input(input) => match phase.inputs.get(input as usize) {
                Some(&link) if let Some((cells, cell)) = self.cell(link, args[0]) => b.load(cells, ty, cell),
                Some(&Link::Input(input)) => moved(Memory::Input(input as u32)),
                _ => b.int(ty, 0),
            },
            Memory::Output(output) => {
                let link = phase.outputs[output as usize];
                self.cell(link, args[0]).inspect(|&(cells, cell)| b.store(cells, cell, args[1]));
                // Nothing uses the value of a store.
                if let Link::Output(output) = link { moved(Memory::Output(output as u32)) } else { args[1] }
            }
            Memory::Shared(id) => moved(Memory::Shared(first_scratch + id)),
            Memory::Private(id) => moved(Memory::Private(first_scratch + id)),
            memory => moved(memory),
        }
    }
}
