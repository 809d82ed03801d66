//! The kernels that are more than a map, a fold, a scan or a scatter: recurrences, in-place updates and whole
//! loops.

use serde::{Deserialize, Serialize};

use super::{Kernel, load};
use crate::build::{Builder, Val, inline};
use crate::ir::{Op, Type};

/// How the results of a kernel's element reach its outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Form {
    /// They are stored at its position, folded, scanned or scattered.
    Parallel,
    /// They are the operands of its one fold, which takes a whole row in order. The combiner takes a state
    /// and the operands, and gives the values to store and then the next state. The seed gives the first
    /// state, and the last state is the total. Both functions may read coordinates. On a GPU, the last two
    /// arguments are the range of columns that a dispatch takes.
    Recurrence {
        /// Whether the program asked for a fold or a scan.
        is_implied: bool,
    },
    /// The first result is the index at which the others are stored. Each output starts with the contents of
    /// one of the last inputs, and on a CPU the element may load the old value at that index.
    Update {
        /// Whether no two elements store to the same place. If they may, a CPU takes them in turn.
        is_distinct: bool,
    },
    /// There is one element, which is a whole loop over arrays. It loads and stores the last outputs itself,
    /// and its results for them mean nothing. Each starts with the contents of one of the last inputs. Only a
    /// CPU has this form.
    Serial {
        /// The number of those arrays.
        arrays: usize,
    },
}

impl Kernel {
    /// Whether it is a [`Form::Recurrence`].
    #[inline]
    pub fn is_recurrence(&self) -> bool {
        matches!(self.form, Form::Recurrence { .. })
    }

    /// Whether one thread or invocation takes all the columns of a row.
    pub fn is_in_order(&self) -> bool {
        !matches!(self.form, Form::Parallel | Form::Update { is_distinct: true })
    }

    /// How many of its last outputs begin as its last inputs.
    pub fn updated_arrays(&self) -> usize {
        match self.form {
            Form::Update { .. } => self.stored,
            Form::Serial { arrays } => arrays,
            Form::Parallel | Form::Recurrence { .. } => 0,
        }
    }

    /// The map that copies one of those arrays.
    pub fn copying(&self, array: usize) -> Kernel {
        let input = self.inputs.len() - self.updated_arrays() + array;
        let copy = self.with_results(&[], |b, _| {
            vec![load(input as u32, self.inputs[input], b.op(Op::Position, Type::U64, &[]))]
        });
        Kernel { stored: 1, form: Form::Parallel, ..copy }
    }

    /// The first state of a recurrence. `locate` gives the value of each coordinate operation.
    pub fn first_state<'b>(&self, b: &'b Builder, locate: impl Fn(Op) -> Option<Val<'b>>) -> Vec<Val<'b>> {
        inline(b, self.folds[0].seed.as_ref().expect("a recurrence has a seed"), &[], |inst, _| {
            locate(inst.op)
        })
    }

    /// One step of a recurrence: the values to store, and the next state. `observe` reports faults. If the
    /// step has a `while_loop`, the state keeps its fault flags, so that no later step loops on a dummy
    /// value.
    pub fn step<'b>(
        &self,
        b: &'b Builder,
        [state, operands]: [&[Val<'b>]; 2],
        locate: impl Fn(Op) -> Option<Val<'b>>,
        observe: impl FnOnce(&[Val<'b>]) -> Vec<Val<'b>>,
    ) -> [Vec<Val<'b>>; 2] {
        let results =
            inline(b, &self.folds[0].combine, &[state, operands].concat(), |inst, _| locate(inst.op));
        let observed = observe(&results);
        [
            observed[..self.stored].to_vec(),
            if self.combiner_loops() { results } else { observed }.split_off(self.stored),
        ]
    }
}
