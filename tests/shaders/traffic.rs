//! A GPU that computes nothing. It follows one workgroup of each dispatch, and counts what that touches.
//!
//! It follows a shader before its loads are widened, so that only the elements that are wanted count as needed.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use accfuse::{Args, Arrays};
use accfuse_compiler::ir::{Memory, Stmt};
use accfuse_compiler::schedule::gpu::Dispatch;
use accfuse_simulator::{Driver, Shader, Touch, backend, target, touches};

const SECTOR_BYTES: u64 = 32;
const WARP: u64 = 32;

/// What a call does to the memory of the device, if every workgroup does as the one in the middle.
#[derive(Debug, Default, Clone, Copy)]
pub struct Traffic {
    /// The sectors that 32 neighbouring invocations touch in each step, and the fewest that would hold
    /// those bytes. A step is the accesses to one array in a stretch of straight code.
    pub sectors: u64,
    pub least_sectors: u64,
    pub bytes_loaded: u64,
    pub bytes_stored: u64,
}

/// That of one call of a function.
pub fn traffic<A: Arrays, R: Arrays>(f: impl FnOnce(A) -> R, args: impl Args<A>) -> Traffic {
    let counter = Arc::new(Counter::default());
    backend(target(), u32::MAX, counter.clone()).run1(f).unwrap().call(args).unwrap();
    *counter.traffic.lock().unwrap()
}

#[derive(Default)]
struct Counter {
    traffic: Mutex<Traffic>,
}

impl Driver for Counter {
    fn run(&self, shader: Shader, dispatch: &Dispatch, _: &[&[u8]], _: &mut [&mut [u8]]) {
        let (func, invocations) = (&shader.scheduled(), shader.workgroup_size());
        let (mut stretches, mut stretch) = (HashMap::new(), 0);
        func.body.walk(&mut |stmt| match stmt {
            Stmt::Let(value) => _ = stretches.insert(*value, stretch),
            _ => stretch += 1,
        });
        let groups = u64::from(dispatch.groups[0] * dispatch.groups[1]);
        let (mut steps, mut traffic) = (HashMap::<_, BTreeSet<u64>>::new(), self.traffic.lock().unwrap());
        for id in 0..invocations.into() {
            for Touch { value, access, index, iterations } in
                touches(func, &dispatch.arguments, [(groups - 1) / 2, id])
            {
                let (size, start) = (u64::from(func.ty(value).bytes()), index * u64::from(access.stride));
                match access.memory {
                    Memory::Input(_) => traffic.bytes_loaded += groups * size,
                    Memory::Output(_) => traffic.bytes_stored += groups * size,
                    _ => continue,
                }
                let start = start + u64::from(access.offset);
                let bytes = start..start + size;
                steps
                    .entry((id / WARP, access.memory, stretches[&value], iterations))
                    .or_default()
                    .extend(bytes);
            }
        }
        for bytes in steps.values() {
            let sectors = BTreeSet::from_iter(bytes.iter().map(|byte| byte / SECTOR_BYTES));
            traffic.sectors += groups * sectors.len() as u64;
            traffic.least_sectors += groups * (bytes.len() as u64).div_ceil(SECTOR_BYTES);
        }
    }
}
