//! Parts of arrays, and updates in place.

use accfuse::prelude::*;
use accfuse::{ErrorKind, array_cond, array_for, array_while};
use accfuse_tests::{Line, Subject, conform, noise, vector};

use crate::support::small;

conform!(
    parts,
    blocks,
    arrays_remain_values,
    updates_that_read_the_array,
    updates_from_their_own_part,
    bad_parts,
    insertion_sort,
    a_queue
);

fn parts(t: &Subject) {
    let (x, rows) = small((9, 40));
    t.check(x.part((3, ..)), rows[3].clone());
    t.check(x.part((2..7, 39)), rows[2..7].iter().map(|row| row[39]));
    t.check(x.part((fill((), 4usize).., ..21)), rows[4..].iter().flat_map(|row| row[..21].to_vec()));
    t.check(x.part((9.., 40..)), []);
}

fn blocks(t: &Subject) {
    for (shape, down, across) in
        [((4, 5), 1..3, 0..5), ((40, 70), 3..38, 2..69), ((3, 1500), 2..3, 1..1499), ((2, 2), 1..1, 0..2)]
    {
        let (x, rows) = small(shape);
        let values = sequence::<i32>(down.len() * across.len()).reshape((down.len(), across.len()));
        let expected = |f: fn(i32, i32) -> i32| {
            let (mut rows, places) =
                (rows.clone(), down.clone().flat_map(|i| across.clone().map(move |j| (i, j))));
            places.zip(0..).for_each(|((i, j), new)| rows[i][j] = f(new, rows[i][j]));
            rows.concat()
        };
        let part = || (down.clone(), across.clone());
        t.check(x.set(part(), &values), expected(|new, _| new));
        t.check(x.set(part(), -1), expected(|_, _| -1));
        t.check(x.set_with(part(), &values, |new, old| old * 2 - new), expected(|new, old| old * 2 - new));
    }
}

fn arrays_remain_values(t: &Subject) {
    let program = t.compile(|x: Acc<i32>| {
        let first = x.set(0, 7);
        let second = first.set(1, 8);
        (second.set(2, 9), &second + &first, first.set(1, 6), x.sum())
    });
    let x = Array::from(vec![1, 2, 3]);
    for _ in (0..2).filter(|_| t.executes()) {
        let (a, b, c, sum) = program.call(x.clone()).unwrap();
        assert_eq!([a, b, c].map(|array| array.to_vec().unwrap()), [[7, 8, 9], [14, 10, 6], [7, 6, 3]]);
        assert_eq!((sum.value().unwrap(), x.to_vec().unwrap()), (6, vec![1, 2, 3]));
    }
    let start = sequence::<i32>(4).compute();
    let (now, before) = array_for(0, 3, (start.clone(), start.clone()), |(now, _), i| (now.set(&i, 9), now));
    t.check(now.concat(&before).concat(&start), [9, 9, 9, 3, 9, 9, 2, 3, 0, 1, 2, 3]);
}

fn updates_that_read_the_array(t: &Subject) {
    let x = || sequence::<i32>(100).compute();
    let (shifted, turned) = (x(), x());
    t.check(shifted.set(1.., shifted.part(..99)), [0].into_iter().chain(0..99));
    t.check(turned.set(.., turned.reverse()), (0..100).rev());
    let (m, mut rows) = small((5, 37));
    let swapped =
        array_for(0, 4, m, |m, i| m.set((&i, ..), m.part((&i + 1, ..))).set((&i + 1, ..), m.part((&i, ..))));
    rows.rotate_left(1);
    t.check(swapped, rows.concat());
}

/// The last two read the array as it was before an update of another part, and of the same.
fn updates_from_their_own_part(t: &Subject) {
    let (m, rows) = small((6, 37));
    type Matrix = Acc<i32, Dim2>;
    let check = |step: fn(Matrix, Scalar<usize>) -> Matrix, cell: fn(&[i32], usize, usize) -> i32| {
        let step_row = |row: Vec<i32>, k| Vec::from_iter((0..37).map(|j| cell(&row, k, j)));
        t.check(
            array_for(0, 4, m.clone(), step),
            rows.iter().flat_map(|row| (0..4).fold(row.clone(), step_row)),
        );
    };
    check(
        |m, k| m.set((.., &k..), m.part((.., &k..)) * 2 - 1),
        |row, k, j| if j < k { row[j] } else { row[j] * 2 - 1 },
    );
    check(
        |m, k| m.set((.., &k), 7).set((.., &k + 1..), m.part((.., &k + 1..)) * 3),
        |row, k, j| if j == k { 7 } else { row[j] * if j > k { 3 } else { 1 } },
    );
    check(
        |m, k| m.set((.., &k + 1), 7).set((.., &k..), m.part((.., &k..)) * 3),
        |row, k, j| row[j] * if j >= k { 3 } else { 1 },
    );
}

#[test]
fn an_update_from_its_own_part_is_one_kernel() {
    let halve = |(x, k): (Acc<f32, Dim2>, Scalar<usize>)| x.set((&k.., &k..), x.part((&k.., &k..)) * 0.5);
    assert_eq!(Backend::cpu().unwrap().run1(halve).unwrap().plan().kernel_count(), 1);
}

fn bad_parts(t: &Subject) {
    let (line, x) = (Line::default(), small((3, 4)).0);
    t.fails(line.mark(x.part((.., 2..5))), ErrorKind::OutOfBounds, &line, &["2..5", "axis 1"]);
    t.fails(line.mark(x.set((3, ..), 0)), ErrorKind::OutOfBounds, &line, &["3"]);
    t.fails(line.mark(x.set((0, 4), 0)), ErrorKind::OutOfBounds, &line, &["4"]);
    t.fails(line.mark(x.set((0, ..), fill(3, 0))), ErrorKind::ShapeMismatch, &line, &["3", "4"]);
}

fn insertion_sort(t: &Subject) {
    let mut x = noise::<i16>(14, 1);
    let sorted = array_for(1, x.len(), vector(&x), |x, i| {
        let new = x.part(&i);
        let is_above = |(x, j): &(Acc<i16>, Scalar<usize>)| j.map(|j| j.gt(0) & x.at(j.max(1) - 1).gt(&new));
        let (x, j) = array_while((x, i), is_above, |(x, j)| (x.set(&j, x.part(&j - 1)), j - 1));
        x.set(&j, &new)
    });
    x.sort();
    t.check(sorted, x);
}

/// The steps from 1 to each number below 20, where a step doubles or adds 3.
fn a_queue(t: &Subject) {
    type State = (Acc<i32>, Acc<u32>, Scalar<usize>);
    let start = ((fill(20, -1).set(1, 0), fill(20, 1u32), fill((), 1usize)), fill((), 0usize));
    let visit = |(state, head): (State, Scalar<usize>)| {
        let from = state.1.part(&head);
        let state = array_for(0, 2, state, |(steps, queue, tail), k| {
            let to = k.eq(0).select(&from * 2, &from + 3) % 20;
            let reach = || (steps.set(&to, steps.part(&from) + 1), queue.set(&tail, &to), &tail + 1);
            array_cond(&steps.part(&to).lt(0), reach, || (steps.clone(), queue.clone(), tail.clone()))
        });
        (state, head + 1)
    };
    let (mut steps, mut queue) = ([-1; 20], std::collections::VecDeque::from([1]));
    steps[1] = 0;
    while let Some(from) = queue.pop_front() {
        for to in [from * 2 % 20, (from + 3) % 20] {
            if steps[to] < 0 {
                steps[to] = steps[from] + 1;
                queue.push_back(to);
            }
        }
    }
    t.check(array_while(start, |(state, head)| head.lt(&state.2), visit).0.0, steps);
}

/// A copy at each step would move 16 TB.
#[test]
fn an_update_costs_its_own_size() {
    let len = 1 << 22;
    let steps =
        array_for(1, len / 4, fill((len / 4, 4), 1u32), |x, i| x.set((&i, ..), x.part((&i - 1, ..)) + 1));
    assert_eq!(Backend::cpu().unwrap().run(steps.part((len / 4 - 1, 3))).unwrap().value().unwrap(), 1 << 20);
}

#[test]
fn an_array_passed_by_value_is_updated_where_it_is() {
    let program = Backend::cpu().unwrap().run1(|x: Acc<i32>| x.set(5, 1)).unwrap();
    let first = program.call(&vec![0; 1000]).unwrap();
    let address = first.as_slice().unwrap().as_ptr();
    assert_eq!(program.call(first).unwrap().as_slice().unwrap().as_ptr(), address);
}
