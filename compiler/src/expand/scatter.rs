//! A scatter, as updates in place, as a histogram or as a sort.
//!
//! One thread of a CPU can make the updates in turn, which costs their number alone. A histogram costs the size
//! of the array too, but runs in parallel, and sums floats accurately. It suits any combiner that may be reordered if
//! the bins are few, and any number of bins if the combiner is atomic. What is left is sorted by its position and
//! scanned, which leaves one update for each.

use super::ordered::in_order;
use super::overflow;
use super::sort::by_digits;
use super::writer::{Import, Writer, array};
use crate::ErrorKind;
use crate::build::{Val, choose};
use crate::graph::{Closure, Collisions, Flow, Node, Rule, View};
use crate::ir::Type;
use crate::kernel::Fold;
use crate::laws::Laws;
use crate::target::Target;

/// Any histogram may have the first number of bins, and a long one up to the second. A GPU's invocation clears so many.
const FEW_BINS: [u64; 2] = [1 << 12, 1 << 15];
/// The same for a sum of floats on a CPU, which would else have to sort them.
const MANY_BINS: u64 = 1 << 22;
/// The most floats that are combined one after the other. A longer chain would lose accuracy.
const CHAIN: u64 = 256;
/// About how many elements a pass over an array takes in the time that one update is sorted.
const SORTING_COST: u64 = 64;

/// The updates and the array that they go to.
type Arrays<'a> = [&'a View; 2];

/// A way to scatter.
type Method<'m> = &'m dyn Fn(&mut Writer, Arrays, Option<&Closure>) -> View;

/// The arguments are those of a [`Node::Scatter`]. `is_neutral` says whether the combiner ignores all of the base.
pub(super) fn scattered(
    w: &mut Writer,
    [updates, base]: Arrays,
    f: Option<&Closure>,
    (laws, is_neutral): (Laws, bool),
    target: &Target,
) -> View {
    let arrays = [&w.flattened(updates), base];
    let has_turns = target.gpu().is_none() && f.is_none_or(|f| !can_fault(f));
    let in_turn: Method = &|w, arrays, f| updated(w, arrays, f, Collisions::InOrder, target);
    let is_lawful = f.is_none_or(|f| laws.allow_reordering(&f.func));
    let by_runs: Method = &|w, arrays, f| with_runs(w, arrays, f, is_lawful, target);
    let as_histogram: Method = &|w, [updates, base], f| match f {
        Some(f) => with_totals(w, updates, base, f, is_neutral),
        None => with_last_of(w, updates, base),
    };
    // A loop might never end on what a fault leaves in a bin, and a bin's total might overflow.
    if !is_lawful || f.is_some_and(|f| f.func.body.has_user_loop() || Fold::multiplies_floats(&f.func)) {
        return if has_turns { in_turn(w, arrays, f) } else { by_runs(w, arrays, f) };
    }
    let (is_atomic, is_exact) =
        (f.is_none_or(|f| Fold::atomics(&f.func).is_some()), f.is_none_or(|f| !Fold::rounds(&f.func)));
    let sparse = if has_turns && is_exact { in_turn } else { by_runs };
    let is_plain_on_cpu = has_turns && !is_exact && f.is_some_and(|f| Fold::operations(&f.func).is_some());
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
        _ if is_neutral && (is_atomic || !has_turns) => dense(w, arrays, f),
        _ if has_turns && f.is_none() && target.has_few_threads => in_turn(w, arrays, f),
        _ if has_turns && is_exact => {
            either(w, arrays, f, &|len, bins| len.le(bins.max(CHAIN)), [in_turn, dense])
        }
        _ => {
            let parallel: Method = &|w, arrays, f| {
                either(w, arrays, f, &|len, bins| len.ge(bins / SORTING_COST), [dense, by_runs])
            };
            if has_turns {
                either(w, arrays, f, &|len, _| len.gt(CHAIN), [parallel, in_turn])
            } else {
                parallel(w, arrays, f)
            }
        }
    }
}

/// The first method if a test of the numbers of updates and of elements holds. The second is compiled once it is needed.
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

/// A scatter that one kernel runs in place. That cannot run again to word a fault of its combiner, and on a GPU
/// it cannot load what it stores. There a map reads the old elements first.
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
        base = w.map(&base, None, &[], |_, x| x.to_vec());
    }
    array(&base.shape.clone(), &[&w.add(Node::Scatter { input, base, combine, collisions })])
}

/// Updates that meet no position twice, with each value combined with its old element.
pub(crate) fn with_old_elements(w: &mut Writer, [updates, base]: Arrays, f: &Closure) -> View {
    w.map(updates, Some(f), &[base], |s, x| [vec![x[0]], s.apply(&[&x[1..], &s.read(0, &x[..1])])].concat())
}

/// The total of the values at each position of `base`. Unless `combine` is made of known operations, it
/// must ignore a value whose bits are all 0.
fn totals(w: &mut Writer, input: View, base: &View, combine: Closure) -> View {
    let zeros = || w.zeros(&Vec::from_iter(combine.func.result_types()));
    let neutral = Fold::neutral(&combine.func)
        .map_or_else(zeros, |func| Closure { func: func.into(), reads: Vec::new() });
    array(&base.shape, &[&w.add(Node::Histogram { input, bins: base.shape[0], combine, neutral })[1..]])
}

/// A combiner with no known neutral value gets one: each total says whether it has begun.
fn with_totals(w: &mut Writer, updates: &View, base: &View, f: &Closure, is_neutral: bool) -> View {
    let (types, beside_base) =
        (w.types(&base.columns), |totals: View| array(&base.shape, &[&totals.columns, &base.columns]));
    if Fold::operations(&f.func).is_some() {
        let totals = totals(w, updates.clone(), base, f.clone());
        return if is_neutral {
            totals
        } else {
            w.map(&beside_base(totals), Some(f), &[], |s, x| s.apply(&[x]))
        };
    }
    let flagged = w.map(updates, None, &[], |s, x| [&x[..1], &[s.b.int(Type::U32, 1)], &x[1..]].concat());
    let combine = w.closure(&[&[Type::U32], &types[..]].concat().repeat(2), Some(f), &[], |s, x| {
        let ((has_new, new), (has_old, old)) =
            ((x[0], &x[1..x.len() / 2]), (x[x.len() / 2], &x[x.len() / 2 + 1..]));
        let either = || choose(has_new.differs(0), new, old);
        [vec![has_new | has_old], s.b.branch((has_new & has_old).differs(0), || s.apply(&[new, old]), either)]
            .concat()
    });
    let totals = totals(w, flagged, base, combine);
    w.map(&beside_base(totals), Some(f), &[], |s, x| {
        s.b.branch(x[0].differs(0), || s.apply(&[&x[1..]]), || x[1 + types.len()..].to_vec())
    })
}

/// The last total of each run of updates is the new element.
fn with_runs(
    w: &mut Writer,
    [updates, base]: Arrays,
    f: Option<&Closure>,
    is_associative: bool,
    target: &Target,
) -> View {
    let position = w.closure(&w.types(&updates.columns), None, &[], |_, x| vec![x[0]]);
    let mut sorted = by_digits(w, updates, &position);
    if let Some(f) = f {
        let scan = scan_of_runs(w, [&sorted, base], f, Laws::ASSOCIATIVE);
        let totals = if is_associative { overflow::checked(w, &scan) } else { in_order(w, &scan) };
        sorted.columns[1..].copy_from_slice(&totals[1..]);
    }
    let (positions, len) = (&array(&sorted.shape, &[&sorted.columns[..1]]), &array(&[], &[&sorted.shape]));
    let ends = w.map(positions, None, &[positions, len], |s, x| {
        let (next, len) = (s.coords(0..1)[0] + 1, s.read(1, &[])[0]);
        vec![next.equals(len) | s.read(0, &[next.min(len - 1)])[0].differs(x[0])]
    });
    let last = w.add(Node::Split(array(&sorted.shape, &[&ends.columns, &sorted.columns])));
    updated(w, [&array(&last[..1], &[&last[1..]]), base], None, Collisions::Never, target)
}

/// Once sorted, the updates of one position are a run, and the old element enters at its start. This scan gives a flag,
/// and then the totals of the run so far.
pub(crate) fn scan_of_runs(w: &mut Writer, [sorted, base]: Arrays, f: &Closure, laws: Laws) -> Node {
    let positions = &array(&sorted.shape, &[&sorted.columns[..1]]);
    let input = w.map(sorted, Some(f), &[positions, base], |s, x| {
        let j = s.coords(0..1)[0];
        let starts = j.equals(0) | s.read(0, &[j.max(1) - 1])[0].differs(x[0]);
        [vec![starts], s.b.branch(starts, || s.apply(&[&x[1..], &s.read(1, &x[..1])]), || x[1..].to_vec())]
            .concat()
    });
    let combine = w.closure(&w.types(&input.columns).repeat(2), Some(f), &[], |s, x| {
        let (old, new) = x.split_at(input.columns.len());
        [vec![old[0] | new[0]], s.b.branch(new[0], || new[1..].to_vec(), || s.apply(&[&new[1..], &old[1..]]))]
            .concat()
    });
    Node::Scan { input, combine, axis: 0, laws }
}

/// Each element that is named by a position becomes the last value that names it.
fn with_last_of(w: &mut Writer, updates: &View, base: &View) -> View {
    let len = &array(&[], &[&updates.shape]);
    let fits = w.map(len, None, &[], |_, len| vec![len[0].le(u32::MAX).cast(Type::U64)]);
    let message = "{} elements are too many to scatter at once: the limit is 2^32 - 1";
    w.add(Node::Require(
        Rule::Holds(ErrorKind::InvalidSize, message.into()),
        [fits.columns, updates.shape.clone()],
    ));
    let (positions, values) =
        (array(&updates.shape, &[&updates.columns[..1]]), &array(&updates.shape, &[&updates.columns[1..]]));
    let numbered = w.map(&positions, None, &[], |s, x| vec![x[0], (s.coords(0..1)[0] + 1).cast(Type::U32)]);
    let latest = w.closure(&[Type::U32; 2], None, &[], |_, x| vec![x[0].max(x[1])]);
    let winners = totals(w, numbered, base, latest);
    w.map(&array(&base.shape, &[&winners.columns, &base.columns]), None, &[values, len], |s, x| {
        let new = s.read(0, &[(x[0].cast(Type::U64) - 1).min(s.read(1, &[])[0] - 1)]);
        choose(x[0].differs(0), &new, &x[1..])
    })
}
