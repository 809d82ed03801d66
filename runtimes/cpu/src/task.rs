//! Calls compiled code on the memory of a pass. All that makes such a call sound is here.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use accfuse_compiler::ir::LINE_BYTES;
use accfuse_compiler::kernel::{Link, Phase};
use accfuse_compiler::schedule::cpu::Units;
use accfuse_compiler::schedule::routine::Routine;
use accfuse_compiler::status::Status;
use accfuse_compiler::{Error, Result};
use accfuse_runtime::{Addresses, HostBuffer, Input, KernelRun, RoutineRun};
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

use crate::banded::{Banded, Schedule};
use crate::code::{Code, Streaming};
use crate::threads::{Outcome, Work};
use crate::{Compiled, Cpu};

/// The most positions in one call of a kernel, which reports a fault as a `u32` offset from the start of
/// its range.
const MOST_POSITIONS: u64 = 1 << 30;

/// The addresses of the columns of one launch, in a form that other threads can hold. It is made only from
/// columns that the executor has sized for this code and these arguments, and is used only while they are
/// borrowed.
#[derive(Clone)]
struct Task {
    /// Input `k` is at `2 * k`, and output `k` at `2 * k + 1`.
    columns: SmallVec<[*mut u8; 12]>,
    /// The bytes of the inputs, and of the outputs.
    sizes: [usize; 2],
    streaming: Streaming,
}

// SAFETY: the pointers are used only by `call`. There threads only read the inputs, and each writes the
// outputs of units that no other has.
unsafe impl Send for Task {}
// SAFETY: as above.
unsafe impl Sync for Task {}

/// Calls `work` with the addresses of some columns.
#[inline]
pub(crate) fn with_addresses<T>(
    inputs: &[Input],
    outputs: &mut [HostBuffer],
    work: impl FnOnce(&Addresses) -> T,
) -> Result<T> {
    let mut table: SmallVec<[_; 12]> = smallvec![Addresses::EMPTY; 2 * inputs.len().max(outputs.len())];
    let mut addresses = Addresses::new(&mut table);
    for (k, input) in inputs.iter().enumerate() {
        addresses.input(k, input.bytes()?);
    }
    outputs.iter_mut().enumerate().for_each(|(k, output)| addresses.output(k, output));
    Ok(work(&addresses))
}

/// Runs some units on this thread.
#[inline]
fn call(
    (columns, streaming): (&[*mut u8], Streaming),
    code: &Code,
    arguments: &[u64],
    units: Range<u64>,
    mut status: Status,
) -> Result<(), Status> {
    // SAFETY: the executor has checked the shapes, sized the outputs by these arguments, and picked code
    // whose assumptions they satisfy. The units are within the work. `Threads::run` hands each unit to one
    // thread, and none after it has returned, so the memory is still borrowed. The status is this call's
    // own.
    unsafe { code.call(columns.as_ptr(), arguments.as_ptr(), status.0.as_mut_ptr(), units, streaming) };
    if status.has_fault() { Err(status) } else { Ok(()) }
}

impl Task {
    fn of(addresses: &Addresses) -> Self {
        Self { columns: addresses.table().into(), sizes: addresses.sizes, streaming: Streaming::Never }
    }

    /// Gives each column of a phase the address that `find` has for it, if any.
    #[inline]
    fn link(&mut self, phase: &Phase, mut find: impl FnMut(Link) -> Option<*mut u8>) {
        for (first, links) in [&phase.inputs, &phase.outputs].into_iter().enumerate() {
            for (column, &link) in self.columns[first..].iter_mut().step_by(2).zip(links) {
                *column = find(link).unwrap_or(*column);
            }
        }
    }

    /// Makes the stores non-temporal if the columns are too large for the cache.
    #[inline]
    fn stream_if(&mut self, is_large: bool) {
        self.streaming = if is_large { Streaming::WholeLines } else { Streaming::Never };
    }

    #[inline]
    fn call(&self, code: &Code, arguments: &[u64], units: Range<u64>, status: Status) -> Result<(), Status> {
        call((&self.columns, self.streaming), code, arguments, units, status)
    }

    #[inline]
    fn run(
        &self,
        cpu: &Cpu,
        compiled: &Compiled,
        arguments: &[u64],
        units: u64,
        unit_len: u64,
    ) -> Outcome<Status> {
        let (unit_cost, pace) = (unit_len * compiled.cost, compiled.pace.as_ref());
        let elsewhere = || {
            let (task, code, arguments) =
                (self.clone(), Arc::clone(&compiled.code), SmallVec::<[u64; 16]>::from(arguments));
            move |units| task.call(&code, &arguments, units, Status::CLEAN)
        };
        let work = Work { units, unit_cost, most_units: (MOST_POSITIONS / unit_len).max(1), pace };
        cpu.threads.run(work, |units| self.call(&compiled.code, arguments, units, Status::CLEAN), elsewhere)
    }
}

/// Runs a pass, and diagnoses its first fault.
#[inline]
pub(crate) fn run(cpu: &Cpu, pass: &KernelRun<Cpu>, addresses: &Addresses) -> Result<Option<Status>> {
    let (&KernelRun { code, arguments, .. }, plain) = (pass, (addresses.table(), Streaming::Never));
    let (units, unit_len) = code.units.count(arguments);
    let outcome = match code.units {
        Units::Serial => return run_serial(&Task::of(addresses), pass),
        _ if cpu.threads.is_brief(units.saturating_mul(unit_len * code.cost.max(1))) => {
            call(plain, &code.code, arguments, 0..units, Status::CLEAN).map_err(|status| (0..units, status))
        }
        _ => run_long(cpu, pass, addresses),
    };
    let Err((units, status)) = outcome else { return Ok(None) };
    Ok(call(plain, &(pass.diagnostic)()?.code, arguments, units, status).err())
}

#[inline(never)]
fn run_long(cpu: &Cpu, pass: &KernelRun<Cpu>, addresses: &Addresses) -> Outcome<Status> {
    let (mut task, (units, unit_len)) = (Task::of(addresses), pass.code.units.count(pass.arguments));
    task.stream_if(
        cpu.streaming.outgrows_cache(task.sizes) && cpu.streaming.allow(pass.code.stores, pass.arguments),
    );
    task.run(cpu, pass.code, pass.arguments, units, unit_len)
}

/// A serial kernel overwrites what it reads, so it cannot be repeated to diagnose a fault. It sets the
/// fault flag instead, and the whole call runs again with the diagnostic code.
fn run_serial(task: &Task, pass: &KernelRun<Cpu>) -> Result<Option<Status>> {
    if let Some(fault_flag) = pass.fault_flag {
        fault_flag
            .update(|flag| flag | task.call(&pass.code.code, pass.arguments, 0..1, Status::CLEAN).is_err());
        return Ok(None);
    }
    let outcome = task.call(&(pass.diagnostic)()?.code, pass.arguments, 0..1, Status::with_key(0));
    Ok(outcome.err().filter(|status| status.diagnosis().is_some()))
}

pub(crate) fn run_routine(cpu: &Cpu, code: &Compiled, run: RoutineRun<Cpu>) -> Result<()> {
    let RoutineRun { arguments, inputs, outputs, overwritten, between } = run;
    let (is_last, first_output) = (between.is_none(), outputs[0].start());
    let outputs = between.map_or(outputs, std::slice::from_mut);
    let mut task = with_addresses(inputs, outputs, Task::of)?;
    if let Some(input) = overwritten {
        task.columns[2 * input] = if is_last { task.columns[1] } else { first_output };
    }
    // Memory that was just read is in the cache anyway, and what the next routine reads should stay there.
    task.stream_if(is_last && overwritten.is_none() && cpu.streaming.routine_outgrows_cache(task.sizes[1]));
    task.run(cpu, code, arguments, arguments[Routine::UNITS], 1)
        .map_err(|_| Error::internal("a routine has faulted"))
}

/// Runs some phases band by band, and says whether they did so without a fault.
pub(crate) fn run_bands(
    cpu: &Cpu,
    banded: &Banded,
    inputs: &[Input],
    outputs: &mut [HostBuffer],
) -> Result<bool> {
    let (Schedule { bands, phases, scratch_bytes }, whole) =
        (&*banded.schedule, with_addresses(inputs, outputs, Task::of)?);
    let tasks = phases.iter().map(|phase| {
        let mut task = Task { columns: smallvec![Addresses::EMPTY; 2 * phase.columns], ..whole };
        task.stream_if(phase.can_stream && cpu.streaming.outgrows_cache(whole.sizes));
        task.link(&phase.links, |link| match link {
            Link::Input(k) => Some(whole.columns[2 * k]),
            Link::Output(k) => Some(whole.columns[2 * k + 1]),
            Link::Scratch(_) => None,
        });
        task
    });
    let tasks = Vec::from_iter(tasks);
    // A thread locks one of these workspaces for each step. There is one for every thread, so one is always
    // free.
    let workspace = |_| {
        let scratch = scratch_bytes.iter().map(|bytes| cpu.pool.allocate(bytes + LINE_BYTES));
        Ok(Mutex::new(Some((tasks.clone(), scratch.collect::<Result<Vec<_>>>()?))))
    };
    let workspaces: Arc<[_]> = (0..cpu.threads.count()).map(workspace).collect::<Result<_>>()?;
    let (schedule, shared) = (banded.schedule.clone(), workspaces.clone());
    let step = move |bands: Range<u64>| {
        let mut free = shared.iter().cycle().find_map(Mutex::try_lock).expect("the search has no end");
        let (tasks, scratch) = free.as_mut().expect("the work is not over");
        bands.into_iter().try_for_each(|band| run_band(&schedule, band, tasks, scratch))
    };
    let work = Work {
        units: bands.count,
        unit_cost: banded.band_cost,
        most_units: bands.count,
        pace: banded.pace.as_ref(),
    };
    let outcome = cpu.threads.run(work, &step, || step.clone());
    // A helper may still hold the job, which must not keep the scratch buffers from returning to the pool.
    workspaces.iter().for_each(|workspace| *workspace.lock() = None);
    Ok(outcome.is_ok())
}

/// Takes one band through all the phases. A kernel indexes a scratch column as if all of it existed, so it
/// gets a base address that puts this band in the thread's buffer. That is sound since
/// [`Rows`](accfuse_compiler::analysis::Rows) has proved that the units of the band touch no other part.
fn run_band(
    schedule: &Schedule,
    band: u64,
    tasks: &mut [Task],
    scratch: &mut [HostBuffer],
) -> Result<(), Status> {
    for (k, (phase, task)) in schedule.phases.iter().zip(tasks).enumerate() {
        task.link(&phase.links, |link| {
            let Link::Scratch(k) = link else { return None };
            // The address stays aligned as that of a whole column is.
            let skipped = band as usize * schedule.scratch_bytes[k] / LINE_BYTES * LINE_BYTES;
            Some(scratch[k].start().wrapping_sub(skipped))
        });
        task.call(&phase.code, &phase.arguments, schedule.bands.units(k, band), Status::CLEAN)?;
    }
    Ok(())
}
