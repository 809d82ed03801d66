//! Phases that run as one kernel: a thread takes a band of rows through all of them, so the intermediate
//! results stay in its cache. This is the part that is worked out once for each set of sizes.

use std::sync::Arc;

use accfuse_compiler::kernel::{Link, Phase};
use accfuse_compiler::schedule::cpu::Bands;
use accfuse_runtime::PhasedLaunch;

use crate::Cpu;
use crate::code::Code;
use crate::threads::Pace;

pub(crate) struct Banded {
    pub schedule: Arc<Schedule>,
    /// About how many operations a band takes.
    pub band_cost: u64,
    /// Its measured speed. None if a loop makes that depend on the data.
    pub pace: Option<Pace>,
}

/// The part that the threads share.
pub(crate) struct Schedule {
    pub bands: Bands,
    pub phases: Vec<BandedPhase>,
    /// The bytes of a band of each scratch column.
    pub scratch_bytes: Vec<usize>,
}

pub(crate) struct BandedPhase {
    pub links: Phase,
    pub code: Arc<Code>,
    pub arguments: Vec<u64>,
    /// How many inputs or outputs its kernel has, whichever is more.
    pub columns: usize,
    /// Whether its stores may be non-temporal, which they are not if a later phase reads them.
    pub can_stream: bool,
}

impl Banded {
    pub fn new(
        cpu: &Cpu,
        &PhasedLaunch { phases, rows, launches, codes, .. }: &PhasedLaunch<Cpu>,
    ) -> Option<Self> {
        let units = Vec::from_iter(launches.iter().zip(codes.iter().map(|code| &code.units)));
        let bands = Bands::of(phases, rows, &units, cpu.threads.count() as u64, &cpu.target)?;
        let cost: u64 =
            launches.iter().zip(codes).map(|(launch, code)| launch.size() / bands.count * code.cost).sum();
        let bytes = |link| (bands.rows * rows.lens[&link]) as usize * phases.ty(link).bytes() as usize;
        let scratch_bytes = (0..phases.scratch.len()).map(|k| bytes(Link::Scratch(k))).collect();
        let each = phases.phases.iter().zip(launches).zip(codes).map(|((links, launch), code)| BandedPhase {
            links: links.clone(),
            code: code.code.clone(),
            arguments: launch.arguments.to_vec(),
            columns: launch.kernel.inputs.len().max(launch.kernel.outputs().len()),
            can_stream: cpu.streaming.allow(code.stores, launch.arguments)
                && links
                    .outputs
                    .iter()
                    .all(|&link| matches!(link, Link::Output(_)) && phases.readers(link) == 0),
        });
        Some(Self {
            schedule: Arc::new(Schedule { phases: each.collect(), bands, scratch_bytes }),
            band_cost: cost.max(1),
            pace: codes.iter().all(|code| code.pace.is_some()).then(Pace::default),
        })
    }
}
