//! Runs the radix-4 passes of `bfly4` and `fft_q15` on what a kernel computes.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::plan::Launch;
use accfuse_compiler::q15::{self, Pass};
use smallvec::smallvec;

use super::Executor;
use super::cache::RoutineKey;
use super::launch::{Columns, Context};
use super::routines::RoutineRunner;
use crate::eviction::Evictable;
use crate::{Column, Device, Input};

pub(super) struct Q15Runner<D: Device> {
    pub routines: RoutineRunner<D>,
    /// The input that is the table of `bfly4`.
    twiddles: Option<usize>,
    /// The twiddles of `fft_q15` for each length so far. Lengths are powers of 4, so all together are at
    /// most a third larger than the longest.
    tables: Evictable<Vec<(u64, Arc<Column>)>>,
}

impl<D: Device> Q15Runner<D> {
    pub fn new(executor: &Executor<D>, launch: &Launch, twiddles: Option<usize>) -> Result<Self> {
        Ok(Self {
            routines: RoutineRunner::new(executor, launch)?,
            twiddles,
            tables: executor.device.host().cache(),
        })
    }

    pub fn run(&self, context: &Context<D>, arguments: &[u64], inputs: &[Input]) -> Result<Columns> {
        let (executor, len) = (context.executor, arguments[Kernel::COLUMNS]);
        let (device, count) = (&executor.device, len * arguments[Kernel::ROWS]);
        let mut values = self.routines.elements(context, arguments, inputs)?;
        if let Some(twiddles) = self.twiddles {
            let sizes: [u64; 3] = *arguments.last_chunk().expect("its last arguments are its sizes");
            let pass = (Pass::checked(len, sizes)?, sizes[1]);
            return Ok(smallvec![self.apply(
                executor,
                pass,
                count,
                [values, inputs[twiddles].reborrow()]
            )?]);
        }
        for pass in Pass::of_transform(len)?.filter(|_| count > 0) {
            let table = Input::Shared(Cow::Owned(self.table(device, len)?));
            values = Input::Shared(Cow::Owned(self.apply(executor, pass, count, [values, table])?));
        }
        Ok(smallvec![values.into_column(device.host())?])
    }

    fn table(&self, device: &D, len: u64) -> Result<Arc<Column>> {
        if let Some((_, table)) = self.tables.lock().iter().find(|table| table.0 == len) {
            return Ok(table.clone());
        }
        // A pass reads three quarters of the `len` twiddles, and each has 4 bytes.
        let mut table = device.host().allocate(3 * len as usize)?;
        for (bytes, twiddle) in table.bytes_mut().chunks_mut(4).zip(q15::table(len)) {
            bytes.copy_from_slice(bytemuck::bytes_of(&twiddle));
        }
        let (table, mut tables) = (Column::on_host(table), self.tables.lock());
        tables.retain(|table| table.0 != len);
        tables.push((len, table.clone()));
        Ok(table)
    }

    fn apply(
        &self,
        executor: &Executor<D>,
        (pass, stride): (Pass, u64),
        count: u64,
        inputs: [Input; 2],
    ) -> Result<Arc<Column>> {
        let device = &executor.device;
        let output = device.allocate(Type::U32, count)?;
        if count == 0 {
            return Ok(device.seal(output));
        }
        self.routines.run(
            executor,
            RoutineKey::Q15(pass),
            &pass.arguments(count, stride, device.target())?,
            &inputs,
            output,
        )
    }
}
