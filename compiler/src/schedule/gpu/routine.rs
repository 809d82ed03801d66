//! Binds and dispatches a [`Routine`]. A unit may reach anywhere, so every piece is bound.

use smallvec::SmallVec;

use super::pieces::{self, Columns, Window};
use super::{Binding, Dispatch, Layout, banks, limits};
use crate::ir::Func;
use crate::schedule::routine::Routine;
use crate::status::Reporting;
use crate::target::Target;
use crate::{Error, ErrorKind, Result};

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

    /// The shader for a layout, ready to be emitted.
    pub fn lower(&self, layout: &Layout) -> Result<Func> {
        let Routine { func, inputs, outputs, argument_count, .. } = &self.routine;
        let (types, first_word) = ([&inputs[..], outputs].concat(), 2 * *argument_count as u32);
        let columns = Columns { gpu: limits(&self.target), types, inputs: inputs.len(), first_word };
        let func = banks::spread(func, columns.gpu);
        crate::lower(&pieces::lower(&func, &columns, layout), Reporting::Fast, &self.target)
    }

    /// The one dispatch of a run on columns of these lengths. The input `overwritten` is the first output.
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
        let (mut bindings, mut windows) = (Vec::new(), SmallVec::<[Window; 8]>::new());
        for (column, (&ty, &len)) in types.zip(lens).enumerate() {
            if overwritten == Some(column) {
                windows.push(Window::Overwritten);
                continue;
            }
            let (first, pieces) =
                (bindings.len() as u32, if self.is_used[column] { gpu.pieces(ty, len) } else { 0 });
            bindings.extend((0..pieces as usize).map(|piece| Binding::Piece { column, piece }));
            windows.push(Window::Pieces(first..bindings.len() as u32));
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
        let layers = (groups as u32).div_ceil(most_groups);
        Ok(Dispatch {
            layout: Layout(windows.into_vec()),
            bindings,
            arguments: words,
            groups: [(groups as u32).div_ceil(layers), layers],
        })
    }
}
