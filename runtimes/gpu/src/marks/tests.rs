//! Drops each pass and each run of copies of a submission in turn, as Metal might.

use std::sync::Arc;

use accfuse_compiler::analysis::Indices;
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::{Kernel, Variant};
use accfuse_compiler::status::Reporting;
use accfuse_compiler::{ErrorKind, Result};
use accfuse_runtime::{Column, Device, Input, KernelRun};

use crate::code::Code;
use crate::device::GpuDevice;
use crate::limits::Limits;
use crate::{Options, adapter};

const LEN: usize = 40;

/// A new device that leaves marks, and a kernel that copies words.
struct Rig {
    device: GpuDevice,
    code: Code,
    indices: Indices,
}

impl Rig {
    fn open() -> Option<Self> {
        let adapter = adapter::choose(None).ok();
        let is_required = std::env::var("ACCFUSE_REQUIRE_GPU").is_ok_and(|setting| setting == "1");
        assert!(adapter.is_some() || !is_required, "a GPU is required, but there is no adapter");
        let (device, queue) = adapter::open(&adapter?).unwrap();
        let limits = Limits { needs_marks: true, ..Limits::of(&device, &Options::default()).unwrap() };
        let device = GpuDevice::new(device, queue, limits, None, accfuse_runtime::DiskCache::OFF).unwrap();
        let kernel = Arc::new(Kernel::copy(Type::U32));
        let indices = Indices::of(&kernel);
        let variant = Variant { kernel, assumptions: indices.expected(), reporting: Reporting::Fast };
        Some(Self { code: device.compile(&variant).unwrap(), device, indices })
    }

    /// Records an upload of `word`s, and a kernel that copies them.
    fn copy(&self, word: u32) -> Result<Arc<Column>> {
        let (words, mut outputs) = ([word; LEN], [self.device.allocate(Type::U32, LEN as u64)?]);
        let pass = KernelRun {
            code: &self.code,
            diagnostic: &|| unreachable!("a copy cannot fault"),
            fault_flag: None,
            indices: &self.indices,
            arguments: &[LEN as u64, 1],
            inputs: &[Input::Borrowed(bytemuck::cast_slice(&words))],
        };
        self.device.run(&pass, &mut outputs)?;
        let [output] = outputs;
        Ok(self.device.seal(output))
    }

    /// Leaves earlier results in all the pools.
    fn warm(&self) {
        for word in 1..4 {
            assert_eq!(words(&self.copy(word).unwrap()).unwrap(), [word; LEN]);
        }
    }
}

fn words(column: &Column) -> Result<Vec<u32>> {
    Ok(bytemuck::cast_slice(column.bytes()?).to_vec())
}

fn kind<T>(outcome: Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

/// The runs are an empty pass, the upload, the kernel and the download.
#[test]
fn a_read_fails_whichever_run_is_dropped() {
    for (run, is_warm) in (0..4).flat_map(|run| [(run, false), (run, true)]) {
        let Some(rig) = Rig::open() else { return };
        if is_warm {
            rig.warm();
        }
        rig.device.context.queue.drop_run(run);
        let outcome = words(&rig.copy(7).unwrap());
        assert_eq!(kind(outcome.clone()), Some(ErrorKind::Device), "without run {run}: {outcome:?}");
    }
}

#[test]
fn a_wait_finds_what_an_earlier_submission_dropped() {
    for run in 0..4 {
        let Some(rig) = Rig::open() else { return };
        rig.warm();
        rig.device.context.queue.drop_run(run);
        let spoilt = rig.copy(7).unwrap();
        rig.device.start().unwrap();
        assert_eq!(kind(rig.copy(8).unwrap().wait()), Some(ErrorKind::Device), "without run {run}");
        assert_eq!(kind(spoilt.wait()), Some(ErrorKind::Device));
        assert_eq!(kind(rig.copy(9).and_then(|column| words(&column))), Some(ErrorKind::Device));
    }
}

#[test]
fn long_and_unawaited_submissions_pass_the_check() {
    let Some(rig) = Rig::open() else { return };
    let columns = Vec::from_iter((0..60).map(|word| {
        if word % 7 == 3 {
            rig.device.start().unwrap();
        }
        (word, rig.copy(word).unwrap())
    }));
    for (word, column) in columns.into_iter().rev() {
        assert_eq!(words(&column).unwrap(), [word; LEN]);
    }
}
