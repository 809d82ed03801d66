//! A scatter, as a histogram or a sort.
//!
//! A histogram suits any combiner if the bins are few, and any number of bins if the combiner is atomic.
//! What is left is sorted by its position and scanned.

use super::sort::sorted;
use super::writer::{Body, Import, Writer, array};
use crate::ErrorKind;
use crate::build::choose;
use crate::graph::{Closure, Flow, Node, Rule, View};
use crate::ir::{Op, Type};
use crate::kernel::Fold;

/// Any histogram may have the first number of bins, and a long one up to the second. A GPU's invocation clears so many.
const FEW_BINS: [u64; 2] = [1 << 12, 1 << 15];

/// The arguments are those of a [`Node::Scatter`]. `is_neutral` says whether the combiner ignores all of `base`.
pub(super) fn scattered(
    w: &mut Writer,
    updates: &View,
    base: &View,
    f: Option<&Closure>,
    is_neutral: bool,
) -> View {
    let Some(f) = f else { return with_last_of(w, updates, base, None) };
    if Fold::atomics(&f.func).is_some() {
        return with_totals(w, updates, base, f, is_neutral);
    }
    // A loop might never end on what a fault leaves in a bin.
    if f.func.body.has_user_loop() {
        return with_runs(w, updates, base, f);
    }
    let are_few = w.map(&array(&[], &[&base.shape, &updates.shape]), None, &[], |_, lens| {
        vec![lens[0].le((lens[1] / 64).max(FEW_BINS[0]).min(FEW_BINS[1]))]
    });
    let arm = |is_usual: bool| {
        move |w: &mut Writer, _: &[View], import: &mut Import| {
            let (updates, base, f) = (&import.view(w, updates), &import.view(w, base), &import.closure(w, f));
            vec![if is_usual {
                with_totals(w, updates, base, f, is_neutral)
            } else {
                with_runs(w, updates, base, f)
            }]
        }
    };
    let arms: [Body; 2] = [&arm(true), &arm(false)];
    array(&base.shape, &[&w.control(Flow::Fallback, &[are_few], arms)[0].columns])
}

/// The total of the values at each position of `base`. Unless `combine` is made of known operations, it
/// must ignore a value whose bits are all 0.
fn totals(w: &mut Writer, input: View, base: &View, combine: Closure) -> View {
    let zeros =
        || w.closure(&[], None, &[], |s, _| combine.func.result_types().map(|ty| s.b.int(ty, 0)).collect());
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

/// Once sorted, the updates of one position are a run, and the last of its scan is their total.
fn with_runs(w: &mut Writer, updates: &View, base: &View, f: &Closure) -> View {
    let types = w.types(&updates.columns);
    let position = w.closure(&types, None, &[], |_, x| vec![x[0]]);
    let combine = w.closure(&types.repeat(2), Some(f), &[], |s, x| {
        let (old, new) = x.split_at(types.len());
        [
            vec![new[0]],
            s.b.branch(old[0].equals(new[0]), || s.apply(&[&new[1..], &old[1..]]), || new[1..].to_vec()),
        ]
        .concat()
    });
    let input = sorted(w, updates, &position);
    let totals = array(&updates.shape, &[&w.add(Node::Scan { input, combine, axis: 0 })]);
    with_last_of(w, &totals, base, Some(f))
}

/// Each element that is named by a position becomes the last value that names it, or `f` of both.
fn with_last_of(w: &mut Writer, updates: &View, base: &View, f: Option<&Closure>) -> View {
    let len = &array(&[], &[&updates.shape]);
    let fits = w.map(len, None, &[], |_, len| vec![len[0].le(u32::MAX).cast(Type::U64)]);
    let message = "{} elements are too many to scatter at once: the limit is 2^32 - 1";
    w.add(Node::Require(
        Rule::Holds(ErrorKind::InvalidSize, message.into()),
        [fits.columns, updates.shape.clone()],
    ));
    let (positions, values) =
        (array(&updates.shape, &[&updates.columns[..1]]), &array(&updates.shape, &[&updates.columns[1..]]));
    let numbered = w.map(&positions, None, &[], |s, x| {
        vec![x[0], (s.b.op(Op::Coord(0), Type::U64, &[]) + 1).cast(Type::U32)]
    });
    let latest = w.closure(&[Type::U32; 2], None, &[], |_, x| vec![x[0].max(x[1])]);
    let winners = totals(w, numbered, base, latest);
    w.map(&array(&base.shape, &[&winners.columns, &base.columns]), f, &[values, len], |s, x| {
        let new = s.read(0, &[(x[0].cast(Type::U64) - 1).min(s.read(1, &[])[0] - 1)]);
        let updated = || if f.is_some() { s.apply(&[&new, &x[1..]]) } else { new.clone() };
        s.b.branch(x[0].differs(0), updated, || x[1..].to_vec())
    })
}
