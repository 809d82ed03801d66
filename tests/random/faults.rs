//! Combiners that fault, in folds, scans, recurrences, segments, scatters and updates.
//!
//! Each faults on a *bad* operand, and takes two sound ones to a sound one. So whether an operation faults does not
//! depend on how its elements are grouped. 0 is bad, so a backend fails here if it hands a combiner an idle lane,
//! padding or an empty bin.

use accfuse::prelude::*;
use accfuse_tests::{Subject, conform, noise};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::axes::scan;
use super::campaign::{Verdict, check_all};
use super::collective::segments;
use super::judge::{INTERPRETER, Judge, words};
use super::operation::Seeding;
use super::recipe::{choices, len};
use super::rows::laid_out;

conform!(but the interpreter: in_combiners);

/// The sound elements are those from 1 to this.
const SOUND: u32 = 97;
/// The bad elements are the multiples of this. A fault's message tells them apart.
const BAD: u32 = 128;

choices! {
    Check: Division Lookup;
    /// The compiler proves the first associative, and is told that the second is and that it commutes. The others
    /// run in order.
    Blend: LeastKey AssertedSum Sum Mix;
}

#[derive(Debug, Clone, Copy)]
enum Usage {
    Fold,
    Fold1,
    FoldAll,
    /// Combines each element with the total of its row.
    WithTotal,
    Scan(bool, Seeding),
    Recurrence,
    FoldSegments(usize),
    ScanSegments(usize),
    /// Into so many bins. Few make it a histogram, and many a sort.
    Scatter(usize),
    Update,
}

#[derive(Debug, Clone)]
struct Case {
    len: usize,
    layout: (usize, bool),
    usage: Usage,
    check: Check,
    blend: Blend,
    /// The combiner passes over a bad operand, so that it faults only in the arm that it does not choose.
    is_guarded: bool,
    /// Where the bad elements go.
    places: Vec<usize>,
}

impl Case {
    fn combine(&self, table: &Acc<u32>, a: Exp<u32>, b: Exp<u32>) -> Exp<u32> {
        let [p, q] = [a, b].map(|x| match self.check {
            Check::Division => x / (x % BAD) * (x % BAD),
            Check::Lookup => table.at(x - 1),
        });
        let blended = match self.blend {
            Blend::LeastKey => (p % 8).le(q % 8).select::<u32>(a, b),
            Blend::AssertedSum | Blend::Sum => (p + q) % SOUND + 1,
            Blend::Mix => (p + q * 2) % SOUND + 1,
        };
        let [is_a_sound, is_b_sound] = [a, b].map(|x| (x % BAD).ne(0));
        let other = is_a_sound.select::<u32>(a, is_b_sound.select::<u32>(b, 0));
        if self.is_guarded { (is_a_sound & is_b_sound).select::<u32>(blended, other) } else { blended }
    }

    fn asserted<D: accfuse::Dim>(&self, x: &Acc<u32, D>) -> Acc<u32, D> {
        if self.blend == Blend::AssertedSum { x.assume_associative().assume_commutative() } else { x.clone() }
    }

    fn build(&self, elements: Acc<u32>) -> Acc<u32> {
        let table = Array::from_iter(1..=SOUND).acc();
        let f = |a: Exp<u32>, b: Exp<u32>| self.combine(&table, a, b);
        let x = laid_out(&elements, self.len, self.layout);
        let (rows, all) = (self.asserted(&x), self.asserted(&elements));
        let cut = |count: usize| segments(count.max(1), self.len, 1, self.layout.1);
        match self.usage {
            Usage::Fold1 if self.len > 0 => rows.fold1(f),
            Usage::Fold | Usage::Fold1 => rows.fold(7, f),
            Usage::FoldAll => rows.fold_all(7, f).flatten(),
            Usage::WithTotal => (&x ^ rows.fold(7, f).insert_axis(1)).flatten(),
            Usage::Scan(is_right, seeding) => scan(&rows, (is_right, seeding), 7, f).flatten(),
            Usage::Recurrence => x.scan_in_order(7u32, |state, x| (f(state, x), f(state, x))).flatten(),
            Usage::FoldSegments(count) => all.fold_segments(&cut(count), 7, f),
            Usage::ScanSegments(count) => all.scanl1_segments(&cut(count), f),
            Usage::Scatter(bins) => {
                let bins = bins.max(1);
                let places = Array::from_iter(noise::<usize>(self.len, 2).into_iter().map(|k| k % bins));
                self.asserted(&fill(bins, 7u32)).scatter_with(&places.acc(), &elements, f)
            }
            Usage::Update => fill(x.shape(), 7u32).compute().set_with((.., ..), &x, f).flatten(),
        }
    }

    /// The sound elements, but for the bad ones of these numbers.
    fn elements(&self, bad: impl IntoIterator<Item = usize>) -> Vec<u32> {
        let mut elements = Vec::from_iter(noise::<u32>(self.len, 1).into_iter().map(|x| x % SOUND + 1));
        for k in bad.into_iter().filter(|_| self.len > 0) {
            elements[self.places[k] % self.len] = BAD * ((k + self.len) % 3) as u32;
        }
        elements
    }
}

fn in_combiners(t: &Subject) {
    let count = || prop_oneof![1..4usize, len()];
    let usage = prop_oneof![
        6 => select(&[Usage::Fold, Usage::Fold1, Usage::FoldAll, Usage::WithTotal, Usage::Recurrence, Usage::Update][..]),
        3 => (any::<bool>(), select(Seeding::ALL)).prop_map(|(is_right, seeding)| Usage::Scan(is_right, seeding)),
        1 => count().prop_map(Usage::FoldSegments),
        1 => count().prop_map(Usage::ScanSegments),
        3 => count().prop_map(Usage::Scatter),
    ];
    let combiner = (select(Check::ALL), select(Blend::ALL), prop::bool::weighted(0.2));
    let cases = (len(), (0..24usize, any::<bool>()), usage, combiner, vec(0..20_000usize, 1..4)).prop_map(
        |(len, layout, usage, (check, blend, is_guarded), places)| Case {
            len,
            layout,
            usage,
            check,
            blend,
            is_guarded,
            places,
        },
    );
    check_all(t, cases, [16, 4], |case| faults_alike(t, case));
}

/// One compiled function takes one bad element, then all, and then none.
fn faults_alike(t: &Subject, case: &Case) -> Verdict {
    let function = |elements| case.build(elements);
    let (oracle, subject) = (INTERPRETER.run1(function)?, t.backend.run1(function)?);
    // An update whose combiner is too long for one kernel stores its positions, and gathers the old elements by them.
    let gathers = matches!(
        case.usage,
        Usage::FoldSegments(_) | Usage::ScanSegments(_) | Usage::Scatter(_) | Usage::Update
    );
    let judge = Judge {
        must_report_faults: true,
        may_lack_bindings: t.has_few_bindings() && gathers,
        ..Judge::default()
    };
    // A scatter sorts or bins its values before it combines them, so it may show the fault of any. A GPU may
    // show that of any row of a recurrence.
    let is_in_order =
        matches!(case.usage, Usage::Recurrence) || matches!(case.blend, Blend::Sum | Blend::Mix);
    let may_show_any = matches!(case.usage, Usage::Scatter(_)) || t.is_gpu() && is_in_order;
    let mut has_faulted = false;
    for count in [1, case.places.len(), 0].into_iter().filter(|_| t.executes()) {
        let elements = case.elements(0..count);
        let (expected, actual) = (words(oracle.call(&elements)), words(subject.call(&elements)));
        // The interpreter shares the spelling of segments and scans, so it is no witness of this.
        prop_assert!(expected.is_ok() || count > 0 && !case.is_guarded, "a sound program gives {expected:?}");
        has_faulted |= expected.is_err();
        let is_fault_of = |k| judge.compare(&words(oracle.call(&case.elements([k]))), &actual).is_ok();
        if !(may_show_any && expected.is_err() && actual.is_err() && (0..count).any(is_fault_of)) {
            judge.compare(&expected, &actual)?;
        }
    }
    Ok(has_faulted || case.is_guarded || !t.executes())
}
