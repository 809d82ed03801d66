//! Faults of a running program: their kind, their values, their line, and life afterwards.

use accfuse::ErrorKind::*;
use accfuse::prelude::*;
use accfuse_tests::{Line, Subject, Whole, conform};

conform!(for integers: division_by_zero);
conform! {
    index_out_of_bounds, each_axis_is_checked, lowest_position_is_reported, the_site_at_fault_is_blamed,
    boolean_operators_guard_nothing, faults_in_folds_and_extents, a_fault_reaches_what_is_computed_from_it,
    shapes_must_match, a_fold_blames_the_cause_of_its_faults, empty_rows_need_a_seed, sizes_that_overflow,
    sizes_that_cannot_be_allocated, doubles_need_their_feature, coordinates_fault_before_their_read,
    either_of_two_operations_may_be_blamed,
}
conform!(long on [gpu]: every_division_checks_its_divisor);
conform!(long on [gpu_tiny]: chosen_arms_and_conditions_fault);

fn division_by_zero<T: Whole>(t: &Subject) {
    let (line, dividend) = (Line::default(), T::wrap((-100).into()));
    let quotients = fill(67, dividend).zip_with(&sequence::<T>(67), |a, b| line.mark(a / (b - lit::<T>(40))));
    t.fails(quotients, DivideByZero, &line, &[&format!("divide {dividend:?} by zero")]);
}

fn every_division_checks_its_divisor(t: &Subject) {
    let (line, ds) = (Line::default(), Array::from(vec![1i32, 0]).acc());
    let (seven, fails) =
        (constant(7i32), |graph: Acc<i32>| t.fails(graph, DivideByZero, &line, &["divide 7 "]));
    fails(ds.map(|d| line.mark(seven % d)));
    fails(ds.map(|d| line.mark(seven.quot_rem(d).1)));
    fails(ds.map(|d| line.mark(seven.div_floor(d))));
    fails(ds.map(|d| line.mark(seven.mod_floor(d))));
    fails(ds.map(|d| line.mark(seven.div_euclid(d))));
    fails(ds.map(|d| line.mark(seven.rem_euclid(d))));
    fails(ds.map(|d| line.mark((d + 6) / 0)));
    fails(ds.map(|d| d + line.mark(seven / 0)));
    fails(line.mark(7 / &ds));
    fails(line.mark(fill(2, 7) % fill((), 0)));
    fails(line.mark(fill((), 7) / fill((), 0)).flatten());
}

fn index_out_of_bounds(t: &Subject) {
    let (line, xs) = (Line::default(), Array::from(vec![1u8; 13]).acc());
    t.fails(tabulate(14, |i| line.mark(xs.at(i))), OutOfBounds, &line, &["index 13 ", "extent is 13"]);
    t.fails(
        tabulate(5, |i| line.mark(xs.at(i - 1))),
        OutOfBounds,
        &line,
        &[&format!("index {} ", usize::MAX)],
    );
    // Its low 32 bits are in range.
    t.fails(tabulate(2, |i| line.mark(xs.at(i << 32u32))), OutOfBounds, &line, &["index 4294967296 "]);
    let (fused, empty) = (sequence::<u8>(13), fill(0, 1u8).compute());
    t.fails(tabulate(9, |i| line.mark(fused.at(2 * i))), OutOfBounds, &line, &["index 14 ", "extent is 13"]);
    t.fails(tabulate((), |()| line.mark(empty.at(0))), OutOfBounds, &line, &["index 0 ", "extent is 0"]);
}

fn each_axis_is_checked(t: &Subject) {
    let (line, grid) = (Line::default(), Array::from_shape_vec((4, 3), vec![0; 12]).unwrap().acc());
    // The position (0, 3) would lie inside the data.
    t.fails(
        tabulate(4, |c| line.mark(grid.at((0, c)))),
        OutOfBounds,
        &line,
        &["index 3 ", "axis 1", "extent is 3"],
    );
    t.fails(
        tabulate(5, |r| line.mark(grid.at((r, 0)))),
        OutOfBounds,
        &line,
        &["index 4 ", "axis 0", "extent is 4"],
    );
}

fn coordinates_fault_before_their_read(t: &Subject) {
    let (line, data) = (Line::default(), Array::from_shape_vec((2, 2, 2), vec![0; 8]).unwrap().acc());
    for cube in [data, fill((2, 2, 2), 0)] {
        let fails = |graph: Acc<i32>| t.fails(graph, DivideByZero, &line, &["divide 7 "]);
        fails(tabulate(3, |i| cube.at((i + 5, i + 5, line.mark(7 / i)))));
        fails(tabulate(3, |i| cube.at((i + 5, line.mark(7 / i), 8 / i))));
    }
}

fn lowest_position_is_reported(t: &Subject) {
    let (line, xs) = (Line::default(), Array::from(vec![1u32; 10]).acc());
    for first in [0, 1, 6, 1023, 70_001, 199_998] {
        let is_bad = |i: usize| i == first || i > first && i % 5 != 3;
        let indices = Array::from_iter((0..199_999).map(|i| if is_bad(i) { i + 10 } else { 0 })).acc();
        let (read, phrase) = (indices.map(|i| line.mark(xs.at(i))), format!("index {} ", first + 10));
        t.fails(read.clone(), OutOfBounds, &line, &[&phrase]);
        t.fails(read.sum(), OutOfBounds, &line, &[&phrase]);
    }
}

fn the_site_at_fault_is_blamed(t: &Subject) {
    let (division, read, xs) = (Line::default(), Line::default(), Array::from(vec![1usize; 50]).acc());
    let graph = |zero_at: usize| {
        let zero_at = fill((), zero_at);
        tabulate(60, |i| {
            let quotient = division.mark(i / (i - zero_at.get()));
            let element = read.mark(xs.at(i));
            quotient + element
        })
    };
    t.fails(graph(20) + 1, DivideByZero, &division, &["divide 20 "]);
    t.fails(graph(55) + 1, OutOfBounds, &read, &["index 50 "]);
    // These share a kernel, but not a line.
    t.fails(xs.map(|x| division.mark(9 / (x - 1))), DivideByZero, &division, &[]);
    t.fails(xs.map(|x| division.mark(9 / (x - 1))), DivideByZero, &division, &[]);
}

fn chosen_arms_and_conditions_fault(t: &Subject) {
    let (line, ds) = (Line::default(), sequence::<i32>(35) - 20);
    let fails = |graph: Acc<i32>| t.fails(graph, DivideByZero, &line, &["divide 9 "]);
    fails(ds.map(|d| d.lt(5).select(line.mark(9 / d), 0)));
    fails(ds.map(|d| cond(d.gt(5), || d, || line.mark(9 / d))));
    fails(ds.map(|d| line.mark(9 / d).gt(0).select(1, 2)));
    fails(ds.map(|d| cond(line.mark(9 / d).gt(0), || d, || -d)));
    // Of two faults, that of the first operand is shown.
    fails(ds.map(|d| line.mark(9 / d).le(8 / d).cast()));
    fails(ds.map(|d| while_loop(d, |k| k.eq(0), |k| line.mark(9 / k)) + 8 / d));
}

fn boolean_operators_guard_nothing(t: &Subject) {
    let (line, ds) = (Line::default(), sequence::<i32>(5));
    t.fails(ds.map(|d| d.ne(0) & line.mark(9 / d).gt(1)), DivideByZero, &line, &[]);
    t.fails(ds.map(|d| d.eq(0) | line.mark(9 / d).gt(1)), DivideByZero, &line, &[]);
}

fn faults_in_folds_and_extents(t: &Subject) {
    let (line, xs) = (Line::default(), Array::from_iter(0..5000usize).acc());
    // Every order of combining meets the 0 as an operand.
    t.fails(xs.fold1(|a, b| a.min(b) + line.mark(1 / a.min(b))), DivideByZero, &line, &[]);
    t.fails(xs.fold(tabulate((), |()| line.mark(xs.at(5000))), |a, b| a + b), OutOfBounds, &line, &[]);
    t.fails(xs.map(|x| line.mark(1 / (x - 4999))).reshape((50, 100)).sum(), DivideByZero, &line, &[]);
    t.fails(fill(line.mark(xs.len() / xs.minimum()), 1u8), DivideByZero, &line, &["divide 5000 "]);
    t.fails(fill(line.mark(xs.len() / fill((), 0usize)), 1u8), DivideByZero, &line, &["divide 5000 "]);
}

/// What stands in for an operand that faulted must neither be blamed nor keep a combiner looping.
fn a_fold_blames_the_cause_of_its_faults(t: &Subject) {
    let (line, table) = (Line::default(), Array::from(vec![0u32, 2, 2]).acc());
    let twos = tabulate(999, |i| line.mark(table.at(i.eq(500).select(3, i % 2 + 1))));
    t.fails(twos.fold1(|a, b| (a * a / a).max(b * b / b)), OutOfBounds, &line, &["index 3 "]);
    let climb = |x: Exp<u32>| while_loop(x, |x| x.lt(8), |x| x * 2);
    t.fails(twos.fold1(|a, b| climb(a).max(climb(b))), OutOfBounds, &line, &["index 3 "]);
}

fn a_fault_reaches_what_is_computed_from_it(t: &Subject) {
    let line = Line::default();
    let invert = t.compile(|ds: Acc<i32>| line.mark(12 / ds));
    let total = t.compile(|xs: Acc<i32>| xs.sum());
    if t.executes() {
        let chain = |ds: Vec<i32>| total.call(invert.call(&ds)?)?.value();
        line.expect(&chain(vec![3, 0]).unwrap_err(), DivideByZero, &["divide 12 "]);
        // A fault belongs to its own result, in whatever order results are read.
        let (bad, good) = (invert.call(&vec![0]), invert.call(&vec![4]).unwrap());
        assert_eq!(good.to_vec().unwrap(), [3]);
        for _ in 0..2 {
            line.expect(&bad.clone().and_then(|array| array.wait()).unwrap_err(), DivideByZero, &[]);
        }
        assert_eq!(chain(vec![3, 4]).unwrap(), 7);
    }
}

fn shapes_must_match(t: &Subject) {
    let (line, wide, tall) = (Line::default(), fill((2, 3), 1), fill((3, 2), 1));
    let (three, four) = (sequence::<i32>(3), sequence::<i32>(4));
    t.fails(line.mark(wide.zip_with(&tall, |a, b| a + b)), ShapeMismatch, &line, &["[2, 3]", "[3, 2]"]);
    t.fails(line.mark(&three + &four).sum(), ShapeMismatch, &line, &["[3]", "[4]"]);
    t.fails(line.mark(three.zip(&fill(1, 0))).unzip().0, ShapeMismatch, &line, &["[3]", "[1]"]);
    t.fails(line.mark(three.zip_with3(&three, &four, |a, _, _| a)), ShapeMismatch, &line, &["[3]", "[4]"]);
    t.fails(line.mark(fill((0, 2), 1) * fill((0, 3), 1)), ShapeMismatch, &line, &["[0, 2]", "[0, 3]"]);
    t.fails(line.mark(wide.reshape((4, 2))), ShapeMismatch, &line, &["[2, 3]", "[4, 2]"]);
    t.fails(line.mark(&three - fill(sequence::<usize>(4).sum(), 0)), ShapeMismatch, &line, &["[3]", "[6]"]);
    let error = line.mark(Array::from_shape_vec((2, 2), vec![0; 5])).unwrap_err();
    line.expect(&error, ShapeMismatch, &["[2, 2]", "have 5"]);
}

fn empty_rows_need_a_seed(t: &Subject) {
    let (line, rows) = (Line::default(), fill((3, 0), 1));
    t.fails(line.mark(rows.fold1(|a, b| a + b)), InvalidSize, &line, &["[3, 0]"]);
    t.fails(line.mark(rows.minimum()), InvalidSize, &line, &[]);
    t.fails(line.mark(rows.maximum_all()), InvalidSize, &line, &[]);
}

fn sizes_that_overflow(t: &Subject) {
    let (line, huge, empty) = (Line::default(), 1usize << 32, fill(0, 0u8));
    t.fails(line.mark(fill((huge, huge), 0u8)), InvalidSize, &line, &["[4294967296, 4294967296]"]);
    t.fails(line.mark(fill((huge, huge, 0), 0u8)).sum(), InvalidSize, &line, &[]);
    t.fails(line.mark(tabulate(empty.len() - 1, |i| i)), InvalidSize, &line, &[&usize::MAX.to_string()]);
    t.fails(line.mark(empty.reshape((huge, huge))), InvalidSize, &line, &[]);
    t.fails(line.mark(fill(1 << 62, 0u64)), InvalidSize, &line, &[&(1u64 << 62).to_string()]);
    let error = line.mark(Array::<u8, _>::from_shape_vec((huge, huge), vec![])).unwrap_err();
    line.expect(&error, InvalidSize, &[]);
}

fn sizes_that_cannot_be_allocated(t: &Subject) {
    let line = Line::default();
    t.fails(line.mark(fill(1 << 50, 0u8)), OutOfMemory, &line, &[]);
    t.fails(line.mark(fill((1 << 45, 0), 0u32).sum()), OutOfMemory, &line, &[]);
    t.with(|builder| builder.memory_budget(1 << 20)).fails(
        line.mark(fill(1 << 20, 0u32)),
        OutOfMemory,
        &line,
        &[],
    );
}

fn doubles_need_their_feature(t: &Subject) {
    let halves = sequence::<i32>(3).map(|x| x.cast::<f64>() * 0.5);
    if t.has::<f64>() {
        return t.check(halves, [0.0, 0.5, 1.0]);
    }
    let error = t.backend.run1(|()| halves).unwrap_err();
    assert!(error.kind() == Unsupported && error.to_string().contains("f64"), "{error:?}");
    t.check_health();
}

/// The first index misses the target, and the second cannot be computed.
fn either_of_two_operations_may_be_blamed(t: &Subject) {
    let (reading, writing) = (Line::default(), Line::default());
    let places = Array::from(vec![0usize, 30]).acc();
    let indices = places.map(|place| reading.mark(places.at(place)));
    let Some(outcome) = t.attempt(writing.mark(fill(0, 5usize).scatter(&indices, &places))) else { return };
    match outcome.unwrap_err() {
        error if error.to_string().contains("index 30 ") => {
            reading.expect(&error, OutOfBounds, &["extent is 2"])
        }
        error => writing.expect(&error, OutOfBounds, &["index 0 ", "extent is 0"]),
    }
}
