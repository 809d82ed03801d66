//! Expands a scatter whose updates may collide. There are three methods, and the sizes choose among them at
//! run time:
//!
//! - One thread of a CPU makes the updates serially. That costs only their number.
//! - A histogram also costs the size of the array, but runs in parallel and sums floats accurately. It suits
//!   any combiner that may be reordered if the bins are few, and any number of bins if the combiner is
//!   atomic.
//! - Otherwise the updates are sorted by position and scanned, which leaves one for each position.

use super::ordered::in_order;
use super::overflow;
use super::sort::by_digits;
use super::writer::{Import, Writer, array, neutral_of};
use crate::ErrorKind;
use crate::build::{Val, choose};
use crate::graph::{Closure, Collisions, Flow, Node, Rule, View};
use crate::ir::Type;
use crate::kernel::Fold;
use crate::laws::Laws;
use crate::target::Target;

/// The most bins of any histogram, and the most of one with many updates. An invocation of a GPU has to clear
/// that many.
const FEW_BINS: [u64; 2] = [1 << 12, 1 << 15];
/// The most bins for a sum of floats on a CPU, where the alternative is a sort.
const MANY_BINS: u64 = 1 << 22;
/// The most floats that are combined one after the other. A longer chain would lose accuracy.
const MOST_CHAINED: u64 = 256;
/// About how many elements a pass over an array takes in the time that one update is sorted.
const SORTING_COST: u64 = 64;

/// The updates and the array that they go to.
type Arrays<'a> = [&'a View; 2];

/// A way to scatter.
type Method<'m> = &'m dyn Fn(&mut Writer, Arrays, Option<&Closure>) -> View;

/// The arguments are those of a [`Node::Scatter`]. `is_neutral` says whether all of the base is the
/// combiner's neutral element.
pub(super) fn scattered(
    w: &mut Writer,
    [updates, base]: Arrays,
    f: Option<&Closure>,
    (laws, is_neutral): (Laws, bool),
    target: &Target,
) -> View {
    let arrays = [&w.flattened(updates), base];
    let can_be_serial = target.gpu().is_none() && f.is_none_or(|f| !can_fault(f));
    let serially: Method = &|w, arrays, f| updated(w, arrays, f, Collisions::InOrder, target);
    let can_reorder = f.is_none_or(|f| laws.allow_reordering(&f.func));
    let by_sorting: Method = &|w, arrays, f| sorted_and_scanned(w, arrays, f, can_reorder, target);
    let as_histogram: Method = &|w, [updates, base], f| match f {
        Some(f) => by_histogram(w, updates, base, f, is_neutral),
        None => last_write_wins(w, updates, base),
    };
    // These cannot use a histogram: a `while_loop` might never end on what a fault leaves in a bin, and a
    // bin's product might overflow.
    if !can_reorder || f.is_some_and(|f| f.func.body.has_user_loop() || Fold::multiplies_floats(&f.func)) {
        return if can_be_serial { serially(w, arrays, f) } else { by_sorting(w, arrays, f) };
    }
    let (is_atomic, is_exact) =
        (f.is_none_or(|f| Fold::atomics(&f.func).is_some()), f.is_none_or(|f| !Fold::rounds(&f.func)));
    let sparse = if can_be_serial && is_exact { serially } else { by_sorting };
    let is_plain_on_cpu =
        can_be_serial && !is_exact && f.is_some_and(|f| Fold::operations(&f.func).is_some());
    let dense: Method = &|w, arrays, f| match is_atomic {
        true => as_histogram(w, arrays, f),
        false => either(
            w,
            arrays,
            f,
            &|len, bins| match is_plain_on_cpu {
                true => bins.le((len.min(MANY_BINS / 8) * 8).max(FEW_BINS[0])),
                false => bins.le((len / 64).max(FEW_BINS[0]).min(FEW_BINS[1])),
            },
            [as_histogram, sparse],
        ),
    };
    match () {
        _ if is_neutral && (is_atomic || !can_be_serial) => dense(w, arrays, f),
        _ if can_be_serial && f.is_none() && target.has_few_threads => serially(w, arrays, f),
        _ if can_be_serial && is_exact => {
            either(w, arrays, f, &|len, bins| len.le(bins.max(MOST_CHAINED)), [serially, dense])
        }
        _ => {
            let parallel: Method = &|w, arrays, f| {
                either(w, arrays, f, &|len, bins| len.ge(bins / SORTING_COST), [dense, by_sorting])
            };
            if can_be_serial {
                either(w, arrays, f, &|len, _| len.gt(MOST_CHAINED), [parallel, serially])
            } else {
                parallel(w, arrays, f)
            }
        }
    }
}

/// Branches at run time on a test of the numbers of updates and of elements. The first method runs if it
/// holds. The second is compiled only when it is needed.
fn either(
    w: &mut Writer,
    [updates, base]: Arrays,
    f: Option<&Closure>,
    test: &dyn for<'b> Fn(Val<'b>, Val<'b>) -> Val<'b>,
    methods: [Method; 2],
) -> View {
    let arms = methods.map(|method| {
        move |w: &mut Writer, import: &mut Import| {
            let (updates, base, f) =
                (import.view(w, updates), import.view(w, base), f.map(|f| import.closure(w, f)));
            method(w, [&updates, &base], f.as_ref())
        }
    });
    let sizes = [updates.shape[0], base.shape[0]];
    array(
        &base.shape,
        &[&w.either(Flow::Fallback, (&sizes, &|sizes| test(sizes[0], sizes[1])), [&arms[0], &arms[1]])],
    )
}

fn can_fault(f: &Closure) -> bool {
    f.func.any(|inst| inst.is_check())
}

/// A scatter that one kernel runs in place.
///
/// That kernel cannot run a second time to diagnose a fault of its combiner, and on a GPU it cannot load from
/// what it stores to. In those cases a map applies the combiner first.
pub(super) fn updated(
    w: &mut Writer,
    [updates, base]: Arrays,
    f: Option<&Closure>,
    collisions: Collisions,
    target: &Target,
) -> View {
    let (mut input, mut base, mut combine) = (updates.clone(), base.clone(), f.cloned());
    if let Some(f) = combine.take_if(|f| target.gpu().is_some() || can_fault(f)) {
        input = with_old_elements(w, [&input, &base], &f);
    }
    if target.gpu().is_some() {
        input = w.flattened(&input);
    }
    // The host may have a single value in a register, which no kernel can store to.
    let is_single = |node: &Node| {
        !matches!(node, Node::Input { .. }) && node.input().is_none_or(|input| input.shape.is_empty())
    };
    let nodes = &w.builder.graph().nodes;
    if base
        .columns
        .iter()
        .any(|column| is_single(&nodes[column.node]) && !nodes[column.node].takes_whole_rows())
    {
        base = w.map(&base, None, |_, x| x.to_vec());
    }
    array(&base.shape.clone(), &[&w.add(Node::Scatter { input, base, combine, collisions })])
}

/// Combines each update with its old element. No two updates may have the same position.
pub(crate) fn with_old_elements(w: &mut Writer, [updates, base]: Arrays, f: &Closure) -> View {
    w.map(updates, Some(f), |s, x| [vec![x[0]], s.apply(&[&x[1..], &s.at(base, &x[..1])])].concat())
}

/// A histogram with a bin for each position of `base`. Unless `combine` is made of known operations, the
/// value whose bits are all 0 must be its neutral element.
fn totals(w: &mut Writer, input: View, base: &View, combine: Closure) -> View {
    let neutral =
        neutral_of(&combine).unwrap_or_else(|| w.zeros(&Vec::from_iter(combine.func.result_types())));
    array(&base.shape, &[&w.add(Node::Histogram { input, bins: base.shape[0], combine, neutral })[1..]])
}

/// A scatter as a histogram. A combiner with no known neutral element is given one, by a flag that says
/// whether a bin has a value yet.
fn by_histogram(w: &mut Writer, updates: &View, base: &View, f: &Closure, is_neutral: bool) -> View {
    let (types, beside_base) =
        (w.types(&base.columns), |totals: View| array(&base.shape, &[&totals.columns, &base.columns]));
    if Fold::operations(&f.func).is_some() {
        let totals = totals(w, updates.clone(), base, f.clone());
        return if is_neutral { totals } else { w.map(&beside_base(totals), Some(f), |s, x| s.apply(&[x])) };
    }
    let flagged = w.map(updates, None, |s, x| [&x[..1], &[s.b.int(Type::U32, 1)], &x[1..]].concat());
    let combine = w.closure(&[&[Type::U32], &types[..]].concat().repeat(2), Some(f), |s, x| {
        let ((has_new, new), (has_old, old)) =
            ((x[0], &x[1..x.len() / 2]), (x[x.len() / 2], &x[x.len() / 2 + 1..]));
        let either = || choose(has_new.differs(0), new, old);
        [vec![has_new | has_old], s.b.branch((has_new & has_old).differs(0), || s.apply(&[new, old]), either)]
            .concat()
    });
    let totals = totals(w, flagged, base, combine);
    w.map(&beside_base(totals), Some(f), |s, x| {
        s.b.branch(x[0].differs(0), || s.apply(&[&x[1..]]), || x[1 + types.len()..].to_vec())
    })
}

/// A scatter by sorting. The updates of one position become a run, whose last scanned total is the new
/// element.
fn sorted_and_scanned(
    w: &mut Writer,
    [updates, base]: Arrays,
    f: Option<&Closure>,
    is_associative: bool,
    target: &Target,
) -> View {
    let position = w.first_column_key(updates);
    let mut sorted = by_digits(w, updates, &position);
    if let Some(f) = f {
        let scan = scan_of_runs(w, [&sorted, base], f, Laws::ASSOCIATIVE);
        let totals = if is_associative { overflow::checked(w, &scan) } else { in_order(w, &scan) };
        sorted.columns[1..].copy_from_slice(&totals[1..]);
    }
    let positions = &array(&sorted.shape, &[&sorted.columns[..1]]);
    let ends = w.map(positions, None, |s, x| {
        let (next, len) = (s.coords(0..1)[0] + 1, s.scalar(sorted.shape[0]));
        vec![next.equals(len) | s.at(positions, &[next.min(len - 1)])[0].differs(x[0])]
    });
    let last = w.add(Node::Split(array(&sorted.shape, &[&ends.columns, &sorted.columns])));
    updated(w, [&array(&last[..1], &[&last[1..]]), base], None, Collisions::Never, target)
}

/// The segmented scan of updates that are sorted by position. The old element enters at the start of each
/// run. The first column of the result is the flag of a start, and the others are the totals so far.
pub(crate) fn scan_of_runs(w: &mut Writer, [sorted, base]: Arrays, f: &Closure, laws: Laws) -> Node {
    let positions = &array(&sorted.shape, &[&sorted.columns[..1]]);
    let input = w.map(sorted, Some(f), |s, x| {
        let j = s.coords(0..1)[0];
        let starts = j.equals(0) | s.at(positions, &[j.max(1) - 1])[0].differs(x[0]);
        [vec![starts], s.b.branch(starts, || s.apply(&[&x[1..], &s.at(base, &x[..1])]), || x[1..].to_vec())]
            .concat()
    });
    let combine = w.closure(&w.types(&input.columns).repeat(2), Some(f), |s, x| {
        let (old, new) = x.split_at(input.columns.len());
        [vec![old[0] | new[0]], s.b.branch(new[0], || new[1..].to_vec(), || s.apply(&[&new[1..], &old[1..]]))]
            .concat()
    });
    Node::Scan { input, combine, axis: 0, laws }
}

/// A scatter with no combiner. A histogram finds the number of the last update of each position, and a gather
/// then takes its value.
fn last_write_wins(w: &mut Writer, updates: &View, base: &View) -> View {
    let len = &array(&[], &[&updates.shape]);
    let fits = w.map(len, None, |_, len| vec![len[0].le(u32::MAX).cast(Type::U64)]);
    let message = "{} elements are too many to scatter at once: the limit is 2^32 - 1";
    w.add(Node::Require(
        Rule::Holds(ErrorKind::InvalidSize, message.into()),
        [fits.columns, updates.shape.clone()],
    ));
    let (positions, values) =
        (array(&updates.shape, &[&updates.columns[..1]]), &array(&updates.shape, &[&updates.columns[1..]]));
    let numbered = w.map(&positions, None, |s, x| vec![x[0], (s.coords(0..1)[0] + 1).cast(Type::U32)]);
    let latest = w.closure(&[Type::U32; 2], None, |_, x| vec![x[0].max(x[1])]);
    let winners = totals(w, numbered, base, latest);
    w.map(&array(&base.shape, &[&winners.columns, &base.columns]), None, |s, x| {
        let new = s.at(values, &[(x[0].cast(Type::U64) - 1).min(s.scalar(updates.shape[0]) - 1)]);
        choose(x[0].differs(0), &new, &x[1..])
    })
}
