//! Code, buffers and devices are freed. This measures the resident set, so it has a process to itself.

mod limits;
mod soak;

use std::sync::{Mutex, MutexGuard, PoisonError};

use accfuse::{array_while, prelude::*};
use accfuse_tests::{Subject, conform, scaled};
use sysinfo::{ProcessesToUpdate, System};

conform!(dropped_kernels_are_freed, dropped_backends_are_freed, loops_and_calls_keep_memory_flat);

/// Keeps the other tests from running.
fn alone() -> MutexGuard<'static, ()> {
    static ALONE: Mutex<()> = Mutex::new(());
    ALONE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn resident_bytes() -> u64 {
    let (mut system, pid) = (System::new(), sysinfo::get_current_pid().unwrap());
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
    system.process(pid).expect("this process exists").memory()
}

/// Fails if each of three rounds leaves the resident set more than `allowance` larger. A leak does, but
/// not the device that the next test opens while it waits for its turn.
#[track_caller]
fn assert_flat(before: u64, allowance: u64, mut resident_after_round: impl FnMut() -> u64) {
    let mut sizes = vec![before];
    let is_flat = (0..3).any(|round| {
        sizes.push(resident_after_round());
        sizes[round + 1] <= sizes[round] + allowance
    });
    assert!(is_flat, "the rounds left {sizes:?} bytes");
}

fn dropped_kernels_are_freed(t: &Subject) {
    let _alone = alone();
    // A quick run cannot fill a GPU's cache of the usual size, so only the tiny one is measured.
    let quick = match (t.is_gpu(), t.config.is_tiny) {
        (true, false) => return t.check_health(),
        (true, true) => 200,
        // These differ from `cpu` only in the instructions.
        (false, _) if t.config.name.starts_with("cpu_avx") => return t.check_health(),
        (false, _) => 8_000,
    };
    let count = scaled(quick, 50_000u32);
    let xs = Array::from(vec![1u32, 2]).acc();
    let resident_after = |constants: std::ops::Range<u32>| {
        constants.for_each(|k| t.check(&xs * k, [k, 2 * k]));
        resident_bytes()
    };
    // The first half fills the caches.
    let (before, after) = (resident_after(0..count / 2), resident_after(count / 2..count));
    // Leaked machine code takes at least a page of 4 KiB for each kernel, and a pipeline far more.
    let allowance = (2 << 20) + u64::from(count / 2) * 1024;
    assert!(after <= before + allowance, "{} more kernels took {} more bytes", count / 2, after - before);
}

/// Neither an array that was an input nor a small result may hold on to what a backend used.
fn dropped_backends_are_freed(t: &Subject) {
    const BYTES: usize = 16 << 20;
    if t.is_interpreter() || t.config.is_tiny || !t.executes() {
        return t.check_health();
    }
    let _alone = alone();
    let (xs, mut sums) = (Array::from(vec![1u32; BYTES / 4]), Vec::new());
    let mut resident_after = |backends: usize| {
        for _ in 0..backends {
            let sum = t.fresh().backend.run((xs.acc() * 4).compute().sum()).unwrap();
            assert_eq!(sum.value().unwrap(), BYTES as u32);
            // A result on a GPU needs its device.
            sums.extend((!t.is_gpu()).then_some(sum));
        }
        resident_bytes()
    };
    assert_flat(resident_after(2), 3 * BYTES as u64, || resident_after(6));
}

fn loops_and_calls_keep_memory_flat(t: &Subject) {
    let _alone = alone();
    let program = t.compile(|(x, steps): (Acc<u64>, Scalar<u64>)| {
        array_while((x, steps), |(_, left)| left.map(|left| left.gt(0)), |(x, left)| (x + 1, left - 1)).0
    });
    let is_slow = t.is_gpu() || t.is_interpreter();
    let (steps, calls) =
        if is_slow { (scaled(600, 20_000), 300) } else { (scaled(50_000, 1_000_000), 10_000) };
    let x = Array::from(vec![0; 1000]);
    let resident_after = |steps: u64, calls: usize| {
        (0..calls).for_each(|_| drop(program.call((&x, 1)).unwrap()));
        assert!(program.call((&x, steps)).unwrap().to_vec().unwrap() == [steps; 1000] || !t.executes());
        resident_bytes()
    };
    // A leak of the state would take 8 kB a step.
    assert_flat(resident_after(steps / 2, calls), 3 << 20, || resident_after(steps, calls));
}
