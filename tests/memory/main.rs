//! Compiled code is freed. This measures the resident set, so it has a process to itself.

use std::sync::{Mutex, PoisonError};

use accfuse::prelude::*;
use accfuse_tests::{Subject, conform, scaled};
use sysinfo::{ProcessesToUpdate, System};

conform!(dropped_kernels_are_freed);

fn resident_bytes() -> u64 {
    let (mut system, pid) = (System::new(), sysinfo::get_current_pid().unwrap());
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
    system.process(pid).expect("this process exists").memory()
}

fn dropped_kernels_are_freed(t: &Subject) {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);

    // A quick run cannot fill a GPU's cache of the usual size, so only the tiny one is measured.
    let quick = match (t.is_gpu(), t.config.is_tiny) {
        (true, false) => return t.check_health(),
        (true, true) => 200,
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
