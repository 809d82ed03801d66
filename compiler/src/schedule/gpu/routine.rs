//! Binds and dispatches a [`Routine`]. A unit may reach anywhere, so every piece is bound.

use std::ops::Range;

use smallvec::SmallVec;

use super::dispatch::in_two_dimensions;
use super::pieces::{Columns, Placement};
use super::{Binding, Dispatch, Estimate, Layout, estimate, limits};
use crate::build::rewrite;
use crate::ir::{Func, Op, Type};
use crate::kernel::Kernel;
use crate::schedule::routine::Routine;
use crate::target::Target;
use crate::{Error, ErrorKind, Result};

/// The 32-bit arguments that follow the routine's own: the first unit of the dispatch, and a zero
/// that no driver can know to be one. Those of a layout come after them.
const FIRST_UNIT: u32 = 0;
const ZERO: u32 = 1;
const OWN_WORDS: u32 = 2;

/// A routine on one GPU. Its *columns* are its inputs, then its outputs.
pub struct RoutineSchedule {
    /// The routine.
    pub routine: Routine,
    target: Target,
    is_used: Vec<bool>,
}

impl RoutineSchedule {
    /// Schedules a routine for a target that is a GPU.
    pub fn new(routine: Routine, target: &Target) -> Self {
        let loaded = (0..routine.inputs.len()).map(|input| routine.loads(input));
        let is_used = loaded.chain(routine.outputs.iter().map(|_| true)).collect();
        Self { routine, target: target.clone(), is_used }
    }

    pub(crate) fn columns(&self) -> Columns<'_> {
        let Routine { inputs, outputs, .. } = &self.routine;
        let (types, first_word) = ([&inputs[..], outputs].concat(), self.own_word(OWN_WORDS));
        Columns { gpu: limits(&self.target), types, inputs: inputs.len(), first_word }
    }

    /// The argument that is a zero which no driver can know.
    pub(crate) fn zero_word(&self) -> u32 {
        self.own_word(ZERO)
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    /// The cost of a unit in a shader that [`crate::gpu_routine`] has made.
    pub fn estimate(&self, lowered: &Func) -> Estimate {
        let iterations = if lowered.body.has_loop() { estimate::TILE_ITERATIONS } else { 1 };
        let operations = estimate::operations(lowered) * iterations * u64::from(self.routine.team_size);
        Estimate { operations, varies: false }
    }

    fn own_word(&self, word: u32) -> u32 {
        2 * self.routine.argument_count as u32 + word
    }

    /// `func` for a dispatch that starts at any unit: both its workgroups and their bound move up.
    pub(crate) fn offset_units(&self, func: &Func) -> Func {
        rewrite(func, func.stage, |b, inst, _| {
            (inst.op == Op::GroupId || inst.op == Kernel::argument(Routine::UNITS)).then(|| {
                let first = b.op(Op::Argument(self.own_word(FIRST_UNIT)), Type::U32, &[]);
                b.op(inst.op, inst.ty, &[]) + first.cast(inst.ty)
            })
        })
    }

    /// The dispatch for some of the units of a [whole run](Self::dispatch).
    pub fn part(&self, whole: &Dispatch, units: Range<u64>, most_groups: u32) -> Dispatch {
        let (mut part, count) = (whole.clone(), units.end - units.start);
        part.arguments[2 * Routine::UNITS] = count as u32;
        part.arguments[self.own_word(FIRST_UNIT) as usize] = units.start as u32;
        Dispatch { groups: in_two_dimensions(count as u32, most_groups), units: count, ..part }
    }

    /// The dispatch of a whole run on columns of these lengths. The input `overwritten` is the first output.
    pub fn dispatch(
        &self,
        arguments: &[u64],
        lens: &[u64],
        overwritten: Option<usize>,
        most_groups: u32,
    ) -> Result<Dispatch> {
        let (gpu, types) = (limits(&self.target), self.routine.inputs.iter().chain(&self.routine.outputs));
        let mut words: Vec<u32> =
            arguments.iter().flat_map(|&word| [word as u32, (word >> 32) as u32]).collect();
        words.extend([0; OWN_WORDS as usize]);
        let (mut bindings, mut placements) = (Vec::new(), SmallVec::<[Placement; 8]>::new());
        for (column, (&ty, &len)) in types.zip(lens).enumerate() {
            if overwritten == Some(column) {
                placements.push(Placement::Overwritten);
                continue;
            }
            let (first, pieces) =
                (bindings.len() as u32, if self.is_used[column] { gpu.pieces(ty, len) } else { 0 });
            bindings.extend((0..pieces as usize).map(|piece| Binding::Piece { column, piece }));
            placements.push(Placement::Pieces(first..bindings.len() as u32));
            words.extend((pieces > 1).then_some(0));
        }
        let groups = arguments[Routine::UNITS];
        if bindings.len() > self.target.max_columns || groups > u64::from(most_groups).pow(2) {
            let message = format!(
                "this operation needs all of its arrays at once, in {} bindings of {} bytes and {groups} workgroups; \
                 this GPU gives a kernel {} bindings and {most_groups}² workgroups",
                bindings.len(),
                gpu.binding_bytes,
                self.target.max_columns
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(Dispatch {
            layout: Layout(placements.into_vec()),
            bindings,
            arguments: words,
            groups: in_two_dimensions(groups as u32, most_groups),
            units: groups,
        })
    }
}
