//! The operations of a graph, and the questions that passes ask of any node: its operands, closures and results.

use super::{Closure, Column, Control, Graph, Rule, Shape, View};
use crate::bitonic::Sorted;
use crate::ir::{Op, Type};
use crate::laws::Laws;
use crate::transform::Transform;

/// An operation on whole arrays.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Node {
    /// A value that the caller passes, in the words from `word` on of the call's scalars.
    Scalar {
        /// Its type.
        ty: Type,
        /// Its first 64-bit word.
        word: u32,
    },
    /// A column that the caller passes.
    Input {
        /// The type of its elements.
        ty: Type,
        /// Its place among the call's columns.
        index: u32,
    },
    /// The number of elements of a shape, which must not overflow.
    Count(Shape),
    /// Fails unless two lists of extents are as the rule wants them. It has no columns.
    Require(Rule, [Shape; 2]),
    /// Computes each element from its coordinates and from the same position of `input`.
    Map {
        /// The shape of the result, and the function's arguments.
        input: View,
        /// Gives the element.
        closure: Closure,
    },
    /// Combines the elements along the last axis, from the left.
    Fold {
        /// What is folded.
        input: View,
        /// Its parameters are the left element's columns, then the right one's.
        combine: Closure,
        /// Gives the value that enters each row first. Without one, no row is empty.
        seed: Option<Closure>,
        /// What is asserted of the combiner. A fold that is left after expansion is associative.
        laws: Laws,
    },
    /// Combines the elements along an axis up to each one.
    Scan {
        /// What is scanned.
        input: View,
        /// Its parameters are the left element's columns, then the right one's.
        combine: Closure,
        /// The axis that it runs along. Tracing gives the last, and only cancelling transposes changes it.
        axis: usize,
        /// What is asserted of the combiner.
        laws: Laws,
    },
    /// Takes a state through the elements along an axis, in order. Its columns are the result of each
    /// step, and then the last state of each row. Both closures have the coordinates of the input.
    Recurrence {
        /// The elements.
        input: View,
        /// Takes the state and an element. Gives a result, and then the next state.
        step: Closure,
        /// Gives the first state of a row.
        init: Closure,
        /// The axis that it runs along. Tracing gives the last, and only cancelling transposes changes it.
        axis: usize,
        /// Whether it stands for a fold or a scan whose combiner is not known to be associative.
        is_implied: bool,
    },
    /// Combines the values that have one key. Its first column is `bins`, and the others have a total for each.
    Histogram {
        /// A vector of keys, which are `u64`s below `bins`, and of values.
        input: View,
        /// An extent.
        bins: Column,
        /// Associative and commutative, with no `while_loop`.
        combine: Closure,
        /// Gives the identity of `combine`.
        neutral: Closure,
    },
    /// A stable partition of a vector by its first column. If that is a `bool` it is a filter, and if it is a
    /// `u8` it is a counting sort. The first column of the result is the number of elements that are kept.
    Split(View),
    /// A stable sort of each row, in ascending order of keys. The closure gives the key of an element, which
    /// is an unsigned integer, and reads no array.
    Sort(View, Closure),
    /// Sorts each [short](crate::bitonic::most_len) row of one column of `u32`s or `u64`s.
    Order(View, Sorted),
    /// A vector, with some of its elements updated.
    Scatter {
        /// An array of positions, which are `u64`s below the length of `base`, and of values.
        input: View,
        /// The old elements.
        base: View,
        /// Gives an element from a value and the old element. Without it, the value replaces that.
        combine: Option<Closure>,
        /// What is known of updates of the same position, which take effect in row-major order.
        collisions: Collisions,
    },
    /// A loop or a branch.
    Control(Box<Control>),
    /// One pass of `bfly4` over each row of one column or, with no table, all those of `fft_q15`.
    Radix4(View, Option<Twiddles>),
    /// The Fourier transform of each row of one column, and the length of the rows that it gives.
    Transform(View, Transform, Column),
    /// The same columns, which are stored and fuse with no reader.
    Compute(View, Lifetime),
    /// The first extent of an array and then its columns, unchanged. Only [sharding](crate::shard) gives it a
    /// meaning, and no other pass sees it.
    Part(View, Border),
}

/// Where a [`Node::Part`] stands in a function that each process applies to its own rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Border {
    /// It gives the rows that this process holds.
    Entry,
    /// It puts the vectors of all processes end to end.
    Exit,
}

/// Whether a [`Node::Scatter`] may update a position twice, and what happens then.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Collisions {
    /// It does not, so its updates may run side by side.
    Never,
    /// It may, and this is asserted of its combiner. None is left after expansion.
    Any(Laws),
    /// It may, and one thread of a CPU makes its updates in turn.
    InOrder,
}

/// How long the columns of a [`Node::Compute`] are worth keeping.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lifetime {
    /// Until their last reader has run.
    Call,
    /// They are a table, such as twiddles, that the next call is likely to need again.
    Program,
}

/// The table of a [`Node::Radix4`], and how it is read.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Twiddles {
    /// A column of a [`Node::Compute`] that the host does not evaluate.
    pub table: Column,
    /// Three extents: the number of samples, the stride, and the length of the table.
    pub sizes: Shape,
}

impl Node {
    /// The type of one of its columns. `graph` has its operands.
    pub(super) fn column_type(&self, graph: &Graph, index: usize) -> Type {
        match self {
            Node::Scalar { ty, .. } | Node::Input { ty, .. } => *ty,
            Node::Count(_) | Node::Require(..) => Type::U64,
            Node::Map { closure, .. }
            | Node::Fold { combine: closure, .. }
            | Node::Recurrence { step: closure, .. } => closure.func.ty(closure.func.body.results[index]),
            Node::Histogram { .. } | Node::Split(_) | Node::Part(..) if index == 0 => Type::U64,
            Node::Part(input, _) => graph.ty(input.columns[index - 1]),
            Node::Control(control) => {
                let (body, results) = control.results();
                body.ty(results.concat()[index])
            }
            Node::Transform(input, transform, _) => {
                transform.result_type().unwrap_or(graph.ty(input.columns[index]))
            }
            Node::Scan { input, .. }
            | Node::Histogram { input, .. }
            | Node::Split(input)
            | Node::Sort(input, _)
            | Node::Order(input, _)
            | Node::Scatter { base: input, .. }
            | Node::Radix4(input, _)
            | Node::Compute(input, _) => graph.ty(input.columns[index]),
        }
    }

    /// The number of its columns.
    pub fn width(&self) -> usize {
        match self {
            Node::Scalar { .. } | Node::Input { .. } | Node::Count(_) => 1,
            Node::Require(..) => 0,
            Node::Part(input, _) => 1 + input.columns.len(),
            Node::Scatter { base, .. } => base.columns.len(),
            Node::Map { closure, .. } | Node::Recurrence { step: closure, .. } => {
                closure.func.body.results.len()
            }
            Node::Control(control) => control.results().1.concat().len(),
            _ => self.input().map_or(0, |input| input.columns.len()),
        }
    }

    /// The array whose elements it visits.
    pub fn input(&self) -> Option<&View> {
        match self {
            Node::Map { input, .. }
            | Node::Fold { input, .. }
            | Node::Histogram { input, .. }
            | Node::Split(input)
            | Node::Sort(input, _)
            | Node::Order(input, _)
            | Node::Scatter { input, .. }
            | Node::Scan { input, .. }
            | Node::Recurrence { input, .. }
            | Node::Radix4(input, _)
            | Node::Transform(input, ..)
            | Node::Part(input, _)
            | Node::Compute(input, _) => Some(input),
            _ => None,
        }
    }

    /// The array whose elements it visits, to be replaced.
    pub(crate) fn input_mut(&mut self) -> Option<&mut View> {
        match self {
            Node::Map { input, .. }
            | Node::Fold { input, .. }
            | Node::Histogram { input, .. }
            | Node::Split(input)
            | Node::Sort(input, _)
            | Node::Order(input, _)
            | Node::Scatter { input, .. }
            | Node::Scan { input, .. }
            | Node::Recurrence { input, .. }
            | Node::Radix4(input, _)
            | Node::Transform(input, ..)
            | Node::Part(input, _)
            | Node::Compute(input, _) => Some(input),
            _ => None,
        }
    }

    /// Its closures, in the order that [`Origin::sites`](super::Origin::sites) has them.
    pub fn closures(&self) -> impl Iterator<Item = &Closure> {
        let (first, second) = match self {
            Node::Map { closure, .. } | Node::Scan { combine: closure, .. } => (Some(closure), None),
            Node::Sort(_, key) => (Some(key), None),
            Node::Scatter { combine, .. } => (combine.as_ref(), None),
            Node::Fold { combine, seed, .. } => (Some(combine), seed.as_ref()),
            Node::Histogram { combine, neutral, .. } => (Some(combine), Some(neutral)),
            Node::Recurrence { step, init, .. } => (Some(step), Some(init)),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    /// Its closures, to be replaced by equivalent ones.
    pub(crate) fn closures_mut(&mut self) -> impl Iterator<Item = &mut Closure> {
        let (first, second) = match self {
            Node::Map { closure, .. } | Node::Scan { combine: closure, .. } => (Some(closure), None),
            Node::Sort(_, key) => (Some(key), None),
            Node::Scatter { combine, .. } => (combine.as_mut(), None),
            Node::Fold { combine, seed, .. } => (Some(combine), seed.as_mut()),
            Node::Histogram { combine, neutral, .. } => (Some(combine), Some(neutral)),
            Node::Recurrence { step, init, .. } => (Some(step), Some(init)),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    /// The single values that the host must have for it: its extents, and the scalars of a control.
    pub fn extents(&self) -> impl Iterator<Item = Column> {
        let own: [&[Column]; 2] = match self {
            Node::Count(shape) => [shape, &[]],
            Node::Require(_, [left, right]) => [left, right],
            Node::Histogram { input, bins, .. } => [&input.shape, std::slice::from_ref(bins)],
            Node::Scatter { input, base, .. } => [&input.shape, &base.shape],
            Node::Transform(input, _, len) => [&input.shape, std::slice::from_ref(len)],
            Node::Radix4(input, Some(twiddles)) => [&input.shape, &twiddles.sizes],
            Node::Control(control) => [&control.scalars, &[]],
            _ => [self.input().map_or(&[], |input| &input.shape), &[]],
        };
        let read = self.closures().flat_map(|closure| &closure.reads).flat_map(|(_, shape)| shape);
        own.into_iter().flatten().chain(read).copied()
    }

    /// The columns whose elements it uses.
    pub fn operands(&self) -> impl Iterator<Item = Column> {
        let read = self.closures().flat_map(|closure| &closure.reads).map(|(column, _)| column);
        let table = self.twiddles().map(|twiddles| &twiddles.table);
        let base = if let Node::Scatter { base, .. } = self { &base.columns[..] } else { &[] };
        self.aligned().iter().chain(base).chain(read).chain(table).copied()
    }

    /// The columns that it reads at its own position, and not by index.
    pub fn aligned(&self) -> &[Column] {
        match self {
            Node::Control(control) => &control.columns,
            _ => self.input().map_or(&[], |input| &input.columns),
        }
    }

    /// Its table of twiddle factors, if it is given one.
    pub fn twiddles(&self) -> Option<&Twiddles> {
        if let Node::Radix4(_, twiddles) = self { twiddles.as_ref() } else { None }
    }

    /// Whether it takes whole rows of its input, or writes elsewhere, so that its kernel can compute nothing else.
    pub fn takes_whole_rows(&self) -> bool {
        use Node::*;
        !matches!(
            self,
            Scalar { .. } | Input { .. } | Count(_) | Require(..) | Map { .. } | Fold { .. } | Compute(..)
        )
    }

    /// Whether it is the vector `0, 1, 2, …` of `u64`s.
    pub(crate) fn gives_positions(&self) -> bool {
        let Node::Map { input, closure: Closure { func, .. } } = self else { return false };
        input.shape.len() == 1
            && matches!(func.body.results[..], [result] if func[func.uncast(result)].op == Op::Coord(0))
            && !func.any(|inst| inst.ty != Type::U64)
    }

    /// The columns that it updates in place, if nothing needs them afterwards.
    pub fn overwritten(&self) -> &[Column] {
        match self {
            Node::Scatter { base, .. } => &base.columns,
            Node::Control(control) => control.overwritten(),
            _ => &[],
        }
    }
}
