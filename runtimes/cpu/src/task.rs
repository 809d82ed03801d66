//! Calls compiled code on the memory of a pass. All that makes such a call sound is here.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::status::Status;
use accfuse_runtime::{HostBuffer, Pass};
use smallvec::{SmallVec, smallvec};

use crate::Cpu;
use crate::code::{Code, Streaming};
use crate::threads::Work;

/// What a failed read of an empty input loads instead: room for the widest element.
#[repr(align(64))]
struct Zeros([u8; 1024]);
static ZEROS: Zeros = Zeros([0; 1024]);

/// Keys of faults are `u32`s that count positions from the start of a range.
const MOST_POSITIONS: u64 = 1 << 30;

/// The addresses of inputs and outputs, in turn.
#[derive(Clone)]
struct Columns(SmallVec<[*mut u8; 12]>);

// SAFETY: threads share the inputs only to read them, and write the outputs at disjoint units.
unsafe impl Send for Columns {}
// SAFETY: as above.
unsafe impl Sync for Columns {}

/// Runs a pass, and diagnoses its first fault.
#[inline]
pub(crate) fn run(cpu: &Cpu, pass: &Pass<Cpu>, outputs: &mut [HostBuffer]) -> Result<Option<Status>> {
    let mut columns = Columns(smallvec![std::ptr::null_mut(); 2 * pass.inputs.len().max(outputs.len())]);
    let mut touched = 0;
    for (k, input) in pass.inputs.iter().enumerate() {
        let bytes = input.bytes()?;
        touched += bytes.len();
        columns.0[2 * k] = if bytes.is_empty() { &ZEROS.0 } else { bytes }.as_ptr().cast_mut();
    }
    for (k, output) in outputs.iter_mut().enumerate() {
        let bytes = output.bytes_mut();
        touched += bytes.len();
        columns.0[2 * k + 1] = bytes.as_mut_ptr();
    }
    let streaming = if touched >= cpu.streamed_bytes { Streaming::WholeLines } else { Streaming::Never };

    let (rows, row_len) = (pass.arguments[Kernel::ROWS], pass.arguments[Kernel::COLUMNS]);
    let (units, unit_len) = match pass.code.block_len {
        Some(block_len) => (rows * row_len.div_ceil(block_len).max(1), row_len.clamp(1, block_len)),
        None => (rows * row_len, 1),
    };
    let work = Work {
        units,
        unit_cost: unit_len * pass.code.cost,
        most_units: MOST_POSITIONS / unit_len,
        pace: pass.code.pace.as_ref(),
    };

    let call =
        move |code: &Code, columns: &Columns, arguments: &[u64], units: Range<u64>, mut status: Status| {
            // SAFETY: the executor has checked the shapes, sized the outputs by these arguments, and
            // picked code whose assumptions they satisfy. The units are within the grid. `Threads::run`
            // hands each to one thread, and none after it has returned, so the memory is still borrowed.
            unsafe {
                code.call(columns.0.as_ptr(), arguments.as_ptr(), status.0.as_mut_ptr(), units, streaming)
            };
            if status.has_fault() { Err(status) } else { Ok(()) }
        };
    let here = |units| call(&pass.code.code, &columns, pass.arguments, units, Status::CLEAN);
    let elsewhere = || {
        let (code, columns, arguments) =
            (Arc::clone(&pass.code.code), columns.clone(), pass.arguments.to_vec());
        move |units| call(&code, &columns, &arguments, units, Status::CLEAN)
    };
    let Err((units, status)) = cpu.threads.run(work, here, elsewhere) else { return Ok(None) };
    Ok(call(&(pass.diagnostic)()?.code, &columns, pass.arguments, units, status).err())
}
