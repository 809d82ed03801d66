//! Runs the workgroups of a dispatch side by side, in a seeded random order.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Mutex;

use accfuse_compiler::ir::{Func, Op};
use accfuse_compiler::schedule::gpu::{Binding, Dispatch};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::workgroup::{Shared, Workgroup};
use crate::{Driver, Shader};

/// A driver that runs every invocation, and panics at a race in a workgroup's memory, at an access out of bounds,
/// at a fault, and at a barrier or a shuffle that some invocations miss.
pub struct Shuffled {
    width: u32,
    resident: usize,
    bug: fn(&Func) -> Func,
    rng: Mutex<SmallRng>,
    counts: Mutex<Vec<Counts>>,
}

/// What one dispatch did.
#[derive(Debug, Default, Clone)]
pub struct Counts {
    /// The bytes loaded from inputs.
    pub loaded: u64,
    /// The bytes stored to outputs.
    pub stored: u64,
    /// The bytes of outputs that were loaded, or updated atomically.
    pub revisited: u64,
    /// The atomic updates of any memory.
    pub atomics: u64,
    /// The shuffles and ballots, for each invocation.
    pub subgroup_operations: u64,
    /// The most barriers that a workgroup passed.
    pub barriers_passed: u32,
    /// The barriers in the shader's code.
    pub barriers_written: usize,
}

impl Shuffled {
    /// A driver whose subgroups have `width` lanes, and that keeps up to so many workgroups `resident`. A
    /// width that does not divide a workgroup leaves its last subgroup partly empty.
    pub fn new(width: u32, resident: usize) -> Self {
        Self {
            width,
            resident,
            bug: Func::clone,
            rng: Mutex::new(SmallRng::seed_from_u64(1)),
            counts: Mutex::default(),
        }
    }

    /// The same driver with a bug put into each shader, to test that the driver detects it.
    pub fn with_bug(self, bug: fn(&Func) -> Func) -> Self {
        Self { bug, ..self }
    }

    /// The counts of each dispatch since the last call.
    pub fn take_counts(&self) -> Vec<Counts> {
        std::mem::take(&mut self.counts.lock().unwrap())
    }
}

impl Driver for Shuffled {
    fn run(&self, shader: Shader, dispatch: &Dispatch, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) {
        let (func, rng) = ((self.bug)(&shader.lowered(&dispatch.layout)), &mut *self.rng.lock().unwrap());
        let columns = Vec::from_iter(dispatch.bindings.iter().map(|binding| match *binding {
            Binding::Piece { column, piece: 0 } => column,
            _ => unimplemented!("a column in pieces"),
        }));
        let buffer = |&column: &usize| {
            let mut bytes = inputs
                .get(column)
                .map_or_else(|| outputs[column - inputs.len()].to_vec(), |bytes| bytes.to_vec());
            bytes.resize(bytes.len().max(1).next_multiple_of(16), 0xa5);
            bytes
        };
        let barriers_written = func.insts.values().filter(|inst| inst.op == Op::Barrier).count();
        let shared = Rc::new(Shared {
            func,
            arguments: dispatch.arguments.clone(),
            size: shader.workgroup_size(),
            width: self.width,
            buffers: RefCell::new(columns.iter().map(buffer).collect()),
            counts: RefCell::new(Counts { barriers_written, ..Counts::default() }),
        });
        let mut waiting = Vec::from_iter(0..dispatch.groups[0] * dispatch.groups[1]);
        waiting.shuffle(rng);
        let mut resident = Vec::new();
        while !(waiting.is_empty() && resident.is_empty()) {
            let started = waiting.split_off(waiting.len().saturating_sub(self.resident - resident.len()));
            resident.extend(started.into_iter().map(|id| Workgroup::new(&shared, id, rng)));
            // The first are chosen least, so a few starve for long.
            let chosen = rng.random_range(0..resident.len()).max(rng.random_range(0..resident.len()));
            if !resident[chosen].run_to_barrier(rng) {
                resident.remove(chosen);
            }
        }
        for (column, buffer) in columns.into_iter().zip(shared.buffers.take()) {
            if let Some(output) = column.checked_sub(inputs.len()).map(|k| &mut outputs[k]) {
                output.copy_from_slice(&buffer[..output.len()]);
            }
        }
        self.counts.lock().unwrap().push(shared.counts.take());
    }
}
