//! The array operations of a recipe, as plain data.
//!
//! An axis counts modulo the rank, and a place modulo the extent, so these too are always valid.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::recipe::{Back, Code, Combiner, Type, back, choices, code, len, number, types};

choices! {
    /// What an array is converted to for an operation: its own type, or one that no array holds.
    Form: Own Pair Float Record;
    Seeding: Unseeded Seeded Exclusive;
    EdgeRule: Clamp Mirror Wrap Constant;
    Ring: U32 I16 I64 F32 BabyBear;
    Prime: BabyBear Goldilocks;
    Sorting: Elements Indices ByByte ByWord;
    Fourier: Forward Inverse Extension Convolution Columns Plane Inverses;
}

/// An operation along one axis that keeps the rank.
#[derive(Debug, Clone)]
pub enum Move {
    Slice(usize, usize),
    Take(usize),
    Drop(usize),
    StepBy(usize),
    Reverse,
    Pad(usize, usize, i64),
    /// With the array's own tail, from this place on.
    Concat(usize),
    /// With the array's own tail, from this place on.
    ZipCommon(usize),
    /// Moves the axes round by the number of the axis, and then perhaps exchanges the first two.
    Permute(bool),
    /// A `backpermute` that rotates.
    Rotate(usize),
    /// Stretches the first element.
    Broadcast(usize),
    /// Folds the axis, and replicates the totals.
    Replicate(Combiner, usize),
    /// Combines each element with the total along the axis, as a normalisation does.
    WithTotal(Combiner),
    Scan {
        is_right: bool,
        seeding: Seeding,
        combiner: Combiner,
        seed: i64,
    },
    Stencil {
        edge: EdgeRule,
        offsets: Vec<[isize; 4]>,
        code: Code,
    },
    Imap(Code),
    Compute,
}

/// What makes a vector of an array of any rank. An axis comes first.
#[derive(Debug, Clone)]
pub enum Ending {
    Flatten,
    Fold(usize, Combiner, Option<i64>),
    FoldAll(Combiner, i64),
    Extreme {
        axis: usize,
        is_greatest: bool,
    },
    Filter(Code),
    /// Reads at indices that come from the elements of another array.
    Gather(Back, Code),
    /// Writes the elements of another array, at indices that come from them.
    Scatter(Back, Code, Option<Combiner>),
}

#[derive(Debug, Clone)]
pub enum Segmented {
    Fold(Combiner, i64),
    Scan(Combiner),
    Owners,
}

#[derive(Debug, Clone)]
pub enum RowOperation {
    Recurrence(Code),
    /// Moves a block to this corner.
    Set([usize; 2], Option<Combiner>),
    LoopOverRows(Combiner),
    LoopOverElements(Code),
    StackedSteps(Combiner),
    /// By the bits that a shift leaves.
    Sort(u32),
    Extremes(usize, bool),
    Rank(usize),
    /// A fold inside a closure, which depends on its variable.
    Nested(Code, Combiner),
    Picks,
    Shifts(i64),
    Products,
    /// Updates a block from its own elements, after an update of this column.
    OwnPart([usize; 2], usize),
    Unique(u32),
    Filter(u32),
    /// The least few, from those of each part.
    LeastOfParts(usize),
    Packing,
    /// A recurrence along the rows, and one down the columns.
    InOrder(Code),
    /// Folds and scans so many segments of rising lengths.
    Segments(usize, Combiner),
    /// Scatters into so many bins, and counts them.
    Bins(usize, Combiner),
    /// Each flag chooses between the two letters that an axis of an operand may have.
    Einsum([bool; 4]),
    /// A `vmap` of two arrays, with a loop and a branch whose tests differ from row to row.
    UnevenLoops(Combiner),
    FieldRoots,
    /// These five work on small whole floats, so that rounding makes their results exact.
    Statistics,
    Moments,
    Cosines,
    PlaneConvolution,
    ComplexFunctions,
}

impl RowOperation {
    /// Whether it may be under `vmap`, which refuses a length that differs between the matrices.
    pub fn can_be_mapped(&self) -> bool {
        !matches!(self, Self::Unique(_) | Self::Filter(_))
    }
}

#[derive(Debug, Clone)]
pub enum Operation {
    /// On a matrix whose shape comes of the divisor, and which may be stored transposed. It may be under `vmap`.
    Rows {
        layout: (usize, bool),
        operation: RowOperation,
        is_mapped: bool,
    },
    /// Reshapes to one axis more than there are divisors, and moves along the given axes.
    Axes {
        divisors: Vec<usize>,
        moves: Vec<(usize, Move)>,
        ending: Ending,
    },
    /// The two parts, the second first.
    Partition(Code),
    /// A size and an element for each source.
    Expand(Code, Code),
    Histogram(usize, Code),
    /// Scatters into so many bins that hold a constant.
    FoldIntoBins(usize, Code, Option<Combiner>),
    /// The closure makes the keys.
    Sort(Sorting, Type, Code),
    Search {
        queries: Back,
        is_upper: bool,
        is_sorted: bool,
    },
    /// The seed chooses where the segments end.
    Segments {
        count: usize,
        seed: u64,
        has_offsets: bool,
        operation: Segmented,
    },
    /// Each operand repeats its array until it is full, and may be stored transposed.
    Matmul {
        other: Back,
        extents: [usize; 3],
        ring: Ring,
        is_transposed: [bool; 2],
    },
    Transform {
        prime: Prime,
        kind: Fourier,
        rows: usize,
        bits: u32,
        offset: Option<u8>,
        is_reversed: [bool; 2],
    },
    /// The cyclic convolution of small integers by complex transforms, which rounding makes exact.
    Convolve {
        other: Back,
        rows: usize,
        len: usize,
        is_real: bool,
    },
}

fn combiner() -> impl Strategy<Value = Combiner> {
    select(Combiner::ALL)
}

/// Mostly one that commutes, and so may be applied in any order.
fn commuting() -> impl Strategy<Value = Option<Combiner>> {
    option::weighted(0.75, prop_oneof![4 => select(&Combiner::ALL[..Combiner::COMMUTING]), 1 => combiner()])
}

fn place() -> impl Strategy<Value = usize> {
    prop_oneof![3 => 0..4usize, 2 => 0..70usize, 1 => 0..5000usize]
}

pub fn moves(has_floats: bool, reads_totals: bool) -> impl Strategy<Value = Move> {
    use Move::*;
    let closure = || code(has_floats, reads_totals, 3);
    let offset = prop_oneof![6 => -1..2isize, 2 => -3..4isize, 1 => -70..70isize].boxed();
    let offsets = vec([offset.clone(), offset.clone(), offset.clone(), offset], 1..5);
    prop_oneof![
        2 => (place(), place()).prop_map(|(start, cut)| Slice(start, cut)),
        1 => place().prop_map(Take),
        1 => place().prop_map(Drop),
        1 => (1..5usize).prop_map(StepBy),
        2 => Just(Reverse),
        2 => (0..20usize, 0..20usize, number()).prop_map(|(before, after, value)| Pad(before, after, value)),
        2 => place().prop_map(Concat),
        1 => place().prop_map(ZipCommon),
        3 => any::<bool>().prop_map(Permute),
        1 => place().prop_map(Rotate),
        1 => (0..20usize).prop_map(Broadcast),
        2 => combiner().prop_map(WithTotal),
        1 => (combiner(), 0..20usize).prop_map(|(combiner, count)| Replicate(combiner, count)),
        5 => (any::<bool>(), select(Seeding::ALL), combiner(), number())
            .prop_map(|(is_right, seeding, combiner, seed)| Scan { is_right, seeding, combiner, seed }),
        5 => (select(EdgeRule::ALL), offsets, closure())
            .prop_map(|(edge, offsets, code)| Stencil { edge, offsets, code }),
        1 => closure().prop_map(Imap),
        1 => Just(Compute),
    ]
}

pub fn row_operation(has_floats: bool) -> impl Strategy<Value = RowOperation> {
    use RowOperation::*;
    let closure = || code(has_floats, true, 3);
    prop_oneof![
        4 => closure().prop_map(Recurrence),
        3 => ([place(), place()], option::of(combiner())).prop_map(|(corner, f)| Set(corner, f)),
        2 => combiner().prop_map(LoopOverRows),
        2 => closure().prop_map(LoopOverElements),
        1 => combiner().prop_map(StackedSteps),
        2 => (0..32u32).prop_map(Sort),
        1 => (place(), any::<bool>()).prop_map(|(k, is_top)| Extremes(k, is_top)),
        1 => place().prop_map(Rank),
        2 => (closure(), combiner()).prop_map(|(code, f)| Nested(code, f)),
        1 => Just(Picks),
        1 => number().prop_map(Shifts),
        1 => Just(Products),
        2 => ([place(), place()], place()).prop_map(|(corner, column)| OwnPart(corner, column)),
        1 => (0..32u32).prop_map(Unique),
        1 => (0..32u32).prop_map(Filter),
        1 => place().prop_map(LeastOfParts),
        2 => closure().prop_map(InOrder),
        2 => (0..70usize, combiner()).prop_map(|(more, f)| Segments(1 + more, f)),
        2 => (place(), combiner()).prop_map(|(more, f)| Bins(1 + more, f)),
        1 => any::<[bool; 4]>().prop_map(Einsum),
        2 => combiner().prop_map(UnevenLoops),
        6 => select(vec![Packing, FieldRoots, Statistics, Moments, Cosines, PlaneConvolution, ComplexFunctions]),
    ]
}

/// One that is several operations of the library.
pub fn on_rows(has_floats: bool) -> impl Strategy<Value = Operation> {
    ((0..24usize, any::<bool>()), row_operation(has_floats), any::<bool>())
        .prop_map(|(layout, operation, is_mapped)| Operation::Rows { layout, operation, is_mapped })
}

/// With `is_single`, it is one operation of the library, and needs every element that it computes.
pub fn operation(has_floats: bool, is_single: bool) -> impl Strategy<Value = Operation> {
    use Operation::*;
    let (closure, flags) = (|| code(has_floats, !is_single, 3), any::<[bool; 2]>);
    let ending = prop_oneof![
        4 => Just(Ending::Flatten),
        3 => (0..4usize, combiner(), option::of(number())).prop_map(|(axis, f, seed)| Ending::Fold(axis, f, seed)),
        1 => (0..4usize, any::<bool>()).prop_map(|(axis, is_greatest)| Ending::Extreme { axis, is_greatest }),
        1 => (combiner(), number()).prop_map(|(f, seed)| Ending::FoldAll(f, seed)),
        2 => closure().prop_map(Ending::Filter),
        1 => (back(), closure()).prop_map(|(other, code)| Ending::Gather(other, code)),
        2 => (back(), closure(), commuting()).prop_map(|(other, code, f)| Ending::Scatter(other, code, f)),
    ];
    let moves = vec((0..4usize, moves(has_floats, !is_single)), 0..if is_single { 2 } else { 4 });
    let axes = (vec(0..24usize, 0..4), moves, ending).prop_map(move |(divisors, moves, ending)| {
        let ending = if is_single && !moves.is_empty() { Ending::Flatten } else { ending };
        Axes { divisors, moves, ending }
    });
    let segmented = prop_oneof![
        3 => (combiner(), number()).prop_map(|(combiner, seed)| Segmented::Fold(combiner, seed)),
        2 => combiner().prop_map(Segmented::Scan),
        1 => Just(Segmented::Owners),
    ];
    let extent = prop_oneof![3 => 0..10usize, 2 => 10..36usize, 1 => 62..67usize].boxed();
    prop_oneof![
        16 => axes,
        1 => closure().prop_map(Partition),
        1 => (closure(), closure()).prop_map(|(size, element)| Expand(size, element)),
        1 => (len(), closure()).prop_map(|(bins, code)| Histogram(bins, code)),
        3 => (len(), closure(), commuting()).prop_map(|(bins, code, f)| FoldIntoBins(bins, code, f)),
        2 => (select(Sorting::ALL), types(has_floats), closure()).prop_map(|(how, ty, code)| Sort(how, ty, code)),
        1 => (back(), flags()).prop_map(|(queries, [is_upper, is_sorted])| Search { queries, is_upper, is_sorted }),
        3 => (prop_oneof![0..4usize, len()], 0..9u64, any::<bool>(), segmented)
            .prop_map(|(count, seed, has_offsets, operation)| Segments { count, seed, has_offsets, operation }),
        2 => (back(), [extent.clone(), extent.clone(), extent], select(Ring::ALL), flags())
            .prop_map(|(other, extents, ring, is_transposed)| Matmul { other, extents, ring, is_transposed }),
        2 => (select(Prime::ALL), select(Fourier::ALL), 0..10usize, 0..10u32, option::of(1..9u8), flags())
            .prop_map(|(prime, kind, rows, bits, offset, is_reversed)| {
                Transform { prime, kind, rows, bits, offset, is_reversed }
            }),
        1 => (back(), 0..10usize, 1..130usize, any::<bool>())
            .prop_map(|(other, rows, len, is_real)| Convolve { other, rows, len, is_real }),
    ]
}

pub fn form() -> impl Strategy<Value = Form> {
    prop_oneof![Just(Form::Own), select(Form::ALL)]
}
