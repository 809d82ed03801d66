//! The routines and the table of a transform of one length, and how batches of rows go through them.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::fault::byte_count;
use accfuse_compiler::ir::Type;
use accfuse_compiler::transform::{Recipe, Request};
use serde_bytes::ByteBuf;
use smallvec::SmallVec;

use super::launch::Columns;
use super::transform::Operands;
use crate::{Column, Device, Input, RoutineRun};

/// Making a table may take this much memory without counting against the budget, which compiling does not
/// either.
const UNCOUNTED_BYTES: u64 = 64 << 20;

/// A transform of one length, ready to run.
pub(super) struct PreparedTransform<D: Device> {
    pub request: Request,
    pub recipe: Recipe<D::Routine>,
    pub table: Arc<Column>,
}

impl<D: Device> PreparedTransform<D> {
    pub fn new(device: &D, request: &Request) -> Result<Self> {
        // The table is made outside the pool, where running out of memory would end the process.
        let work_bytes = request.table_work_bytes(device.target())?;
        match work_bytes > UNCOUNTED_BYTES {
            true => device.host().check_room(work_bytes)?,
            false => device.host().check_system_room(work_bytes)?,
        }
        let make =
            || Recipe::new(request, device.target()).map(|(recipe, table)| (recipe, ByteBuf::from(table)));
        let (recipe, table) = device.disk().get_or_make(device.disk().key(request), make)?;
        let recipe = recipe.compile(|routine| device.compile_routine(routine))?;
        Ok(Self { request: request.clone(), recipe, table: Column::on_host(device.host().copy(&table)?) })
    }

    /// The first output takes the memory of the input `donated`, if nothing else holds that.
    pub fn run(
        &self,
        device: &D,
        operands: &mut [Operands],
        types: impl Iterator<Item = Type>,
        donated: Option<usize>,
    ) -> Result<Columns> {
        let Recipe { between: carried, batch_rows, steps, .. } = &self.recipe;
        let (rows, mut types) =
            (self.request.transforms[0].grid(&operands[0].arguments)[1], types.peekable());
        let reclaimed =
            donated.and_then(|k| match operands.iter_mut().flat_map(|part| &mut part.inputs).nth(k)? {
                Input::Shared(Cow::Owned(column)) => device.reclaim(*types.peek()?, Arc::get_mut(column)?),
                _ => None,
            });
        let overwritten = donated.filter(|_| reclaimed.is_some()).map(|k| Recipe::OWN_INPUTS + k);
        let allocate = |ty, count| byte_count(ty, count).and_then(|_| device.allocate(ty, count));
        let fresh =
            types.skip(reclaimed.iter().len()).map(|ty| allocate(ty, rows * self.request.result_len()));
        let mut outputs =
            reclaimed.into_iter().map(Ok).chain(fresh).collect::<Result<SmallVec<[D::Buffer; 4]>>>()?;
        let mut arguments: SmallVec<[u64; 24]> = [0; Recipe::OWN_ARGUMENTS]
            .iter()
            .chain(operands.iter().flat_map(|part| &part.arguments))
            .copied()
            .collect();
        let table = || Input::Shared(Cow::Borrowed(&self.table));
        let others = operands.iter().flat_map(|part| &part.inputs).map(Input::reborrow);
        let mut inputs: SmallVec<[Input; 8]> = [table(), table()].into_iter().chain(others).collect();
        for first in (0..rows).step_by(*batch_rows as usize) {
            let count = (rows - first).min(*batch_rows);
            for (k, step) in steps.iter().enumerate() {
                arguments[..Recipe::OWN_ARGUMENTS].copy_from_slice(&step.own_arguments(first, count));
                let mut between =
                    (k + 1 < steps.len()).then(|| allocate(*carried, step.written(count))).transpose()?;
                let run = RoutineRun {
                    arguments: &arguments,
                    inputs: &inputs,
                    outputs: &mut outputs,
                    overwritten,
                    between: between.as_mut(),
                };
                device.run_routine(&step.routine, run)?;
                inputs[1] =
                    between.map_or_else(table, |between| Input::Shared(Cow::Owned(device.seal(between))));
            }
        }
        Ok(outputs.into_iter().map(|buffer| device.seal(buffer)).collect())
    }
}
