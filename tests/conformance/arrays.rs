//! The operations that work element by element, at every rank and on every kind of element.

use accfuse::prelude::*;
use accfuse_tests::{Sample, Subject, assert_same, conform, noise};

conform!(for primitives: any_length_is_read_and_written);
conform! {
    every_rank, zero_extents, zips_and_unzip, nested_tuples, unit_elements, wide_tuples, small_elements_wrap,
    fill_and_sequence, reshape_keeps_the_order, affine_reads, reads_that_depend_on_data,
    neighbours_across_pieces, extents_that_depend_on_data, results_may_repeat_or_be_arguments,
}

fn any_length_is_read_and_written<T: Sample>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let reverse = t.compile(|xs: Acc<T>| tabulate(xs.len(), |i| xs.at(xs.len().get() - 1 - i)));
    let merge = t.compile(|(keep, xs, y): (Acc<bool>, Acc<T>, Scalar<T>)| {
        keep.zip_with(&xs, |keep, x| keep.select::<T>(x, y.get()))
    });
    for len in (0..20).chain([31, 33, 63, 65, 127, 129, 1023, 4097, 9001]).filter(|_| t.executes()) {
        let xs: Vec<T> = noise::<T>(len, 1).into_iter().map(T::flushed).collect();
        let (keep, y) = (noise::<bool>(len, 2), T::edges()[1].flushed());
        let reversed = reverse.call(&xs).unwrap().to_vec().unwrap();
        let merged = merge.call((&keep, &xs, y)).unwrap().to_vec().unwrap();
        assert_eq!((reversed.len(), merged.len()), (len, len));
        for i in 0..len {
            assert!(reversed[i].is_same(xs[len - 1 - i]), "reversed element {i} of {len}");
            assert!(merged[i].is_same(if keep[i] { xs[i] } else { y }), "merged element {i} of {len}");
        }
    }
}

fn every_rank(t: &Subject) {
    macro_rules! rank {
        ($($i:ident < $n:literal),*) => {{
            let (shape, len) = (($($n),*), 1 $(* $n)*);
            let positions = tabulate(shape, |($($i),*)| [$(($i, $n)),*].into_iter().fold(constant(0usize), |p, (i, n)| p * n + i));
            t.check(positions.clone(), 0..len);
            t.check(positions.len(), [len]);
            let data = Array::from_shape_vec(shape, Vec::from_iter(0..len)).unwrap().acc();
            let mirrored = tabulate(data.extents(), |($($i),*)| data.at(($($n - 1 - $i),*)));
            t.check(mirrored.zip_with(&positions, |a, b| 2 * a + b), (0..len).map(|p| 2 * (len - 1) - p));
            let [.., row] = [$($n),*];
            t.check(data.sum(), (0..len / row).map(|r| (r * row..(r + 1) * row).sum()));
            if let Some(array) = t.run(positions) {
                assert_eq!(array.shape(), shape);
            }
        }};
    }
    t.check(tabulate((), |()| constant(5u8)).map(|x| x + 1), [6]);
    t.check(Array::from_shape_vec((), vec![9i64]).unwrap().acc().flatten(), [9]);
    t.check(tabulate(7, |i| i), 0..7);
    rank!(a < 37usize, b < 19usize);
    rank!(a < 2usize, b < 3usize, c < 17usize);
    rank!(a < 5usize, b < 1usize, c < 4usize, d < 3usize);
    rank!(a < 2usize, b < 3usize, c < 2usize, d < 5usize, e < 1usize);
    rank!(a < 3usize, b < 2usize, c < 4usize, d < 2usize, e < 3usize, f < 5usize);
}

fn zero_extents(t: &Subject) {
    let nothing = Array::from(Vec::<i32>::new()).acc();
    t.check(nothing.map(|x| 1 / x), []);
    t.check(tabulate(0, |i| nothing.at(i + 5)), []);
    t.check(tabulate(3, |i| i.lt(nothing.len()).select(nothing.at(i), -1)), [-1; 3]);
    t.check(nothing.reshape((4, 0)).compute().len(), [0]);
    for shape in [(0, 2, 3), (2, 0, 3), (2, 3, 0), (0, 0, 0)] {
        let cube = tabulate(shape, |(a, b, c)| a + b + c);
        if let Some((cube, sums)) = t.run((cube.clone(), cube.sum())) {
            assert_eq!((cube.shape(), cube.to_vec().unwrap()), (shape, vec![]));
            assert_eq!(
                (sums.shape(), sums.to_vec().unwrap()),
                ((shape.0, shape.1), vec![0; shape.0 * shape.1])
            );
        }
    }
}

fn zips_and_unzip(t: &Subject) {
    let (a, b, c) =
        (sequence::<u8>(131), sequence::<i64>(131) * -3, sequence::<i16>(131).map(|x| x.test_bit(0)));
    t.check(a.zip(&b), (0..131).map(|i| (i as u8, -3 * i)));
    let chosen = a.zip_with3(&b, &c, |a, b, c| c.select(a.cast::<i64>(), b));
    t.check(chosen, (0..131).map(|i| if i % 2 == 1 { i } else { -3 * i }));
    let (sums, parities) = a.zip_with(&c, |a, c| (a + a, !c)).unzip();
    t.check(sums, (0..131u8).map(|i| i.wrapping_mul(2)));
    t.check(parities, (0..131).map(|i| i % 2 == 0));
}

fn nested_tuples(t: &Subject) {
    let data: Vec<_> = (0..77).map(|i| ((i as u8, (i % 3 == 0, -i)), (), (i as f32,))).collect();
    let xs = Array::from(data.clone()).acc();
    t.check(xs.clone(), data.clone());
    let turned = xs.map(|((a, (b, c)), (), (d,))| (d + 1.0, (b.select((c, a), (7i64, 1u8)), ())));
    t.check(
        turned,
        data.iter().map(|&((a, (b, c)), (), (d,))| (d + 1.0, (if b { (c, a) } else { (7, 1) }, ()))),
    );
    t.check(tabulate(2, |i| xs.at(76 - i)), [data[76], data[75]]);
    t.check(fill(2, data[5]), [data[5]; 2]);
}

fn unit_elements(t: &Subject) {
    let units = Array::from(vec![(); 6]).acc();
    t.check(units.map(|()| constant(2u32)).sum(), [12]);
    t.check(sequence::<u8>(4).map(|_| ()).compute(), [(); 4]);
    t.check(units.reshape((2, 3)).fold((), |(), ()| ()), [(); 2]);
    t.run(());
}

/// Twelve columns in and twelve out are more than a plain device binds at once.
fn wide_tuples(t: &Subject) {
    type Twelve<T> = (T, T, T, T, T, T, T, T, T, T, T, T);
    let row = |i: u32, shift: u32| Twelve::from(std::array::from_fn(|k| i * 12 + (k as u32 + shift) % 12));
    let rows: Array<Twelve<u32>> = (0..50).map(|i| row(i, 0)).collect();
    let turned = rows.acc().map(|fields| {
        let fields = <[Exp<u32>; 12]>::from(fields);
        Twelve::from(std::array::from_fn(|k| fields[(k + 1) % 12] + 12))
    });
    t.check(turned, (1..51).map(|i| row(i, 1)));
}

fn small_elements_wrap(t: &Subject) {
    t.check(Array::from_iter(250..=254u8).acc() + 10, 4..=8);
    let truths = [true, false, false, true, true];
    t.check(!Array::from_iter(truths).acc(), truths.map(|x| !x));
    t.check(
        tabulate((7, 3), |(r, c)| (r * 50 + c).cast::<i8>()),
        (0..21).map(|p| (p / 3 * 50 + p % 3) as i8),
    );
}

fn fill_and_sequence(t: &Subject) {
    t.check(sequence::<i8>(300), (0..300).map(|i| i as i8));
    t.check(sequence::<u16>(70_001), (0..70_001).map(|i| i as u16));
    t.check(fill((3, 5), -7i16), [-7; 15]);
    t.check(fill(5, sequence::<u64>(5).sum()), [10; 5]);
    t.check(fill((), true), [true]);
}

fn reshape_keeps_the_order(t: &Subject) {
    let grid = tabulate((6, 35), |(r, c)| (100 * r + c).cast::<i32>());
    let element = |p: i32| 100 * (p / 35) + p % 35;
    t.check(grid.reshape((7, 2, 15)).map(|x| x + 1).flatten(), (0..210).map(|p| element(p) + 1));
    let other = grid.reshape((21, 10));
    t.check(tabulate(21, |r| other.at((r, 3))), (0..21).map(|r| element(10 * r + 3)));
    t.check(other.sum(), (0..21).map(|r| (10 * r..10 * r + 10).map(element).sum()));
    t.check(
        other.zip_with(&tabulate((21, 10), |(_, c)| c.cast::<i32>()), |a, b| a - b),
        (0..210).map(|p| element(p) - p % 10),
    );
    t.check(fill(1, 4u8).reshape(()), [4]);
}

/// The array spans dozens of the smallest bindings.
fn affine_reads(t: &Subject) {
    let (rows, columns) = (150, 201);
    let (n, data) = (rows * columns, noise::<u32>(rows * columns, 1));
    let xs = Array::from(data.clone()).acc();
    t.check(tabulate(n - 1500, |i| xs.at(i + 1500)), data[1500..].to_vec());
    t.check(tabulate(n / 3, |i| xs.at(3 * i + 2)), (0..n / 3).map(|i| data[3 * i + 2]));
    t.check(tabulate(n, |i| xs.at(n - 1 - i) ^ xs.at(i)), (0..n).map(|i| data[n - 1 - i] ^ data[i]));
    t.check(tabulate(5, |_| xs.at(20_000)), [data[20_000]; 5]);
    let grid = xs.reshape((rows, columns));
    let transposed = tabulate((columns, rows), |(c, r)| grid.at((r, c)));
    t.check(transposed, (0..n).map(|p| data[p % rows * columns + p / rows]));
    t.check(tabulate(rows, |i| grid.at((i, i))), (0..rows).map(|i| data[i * columns + i]));
    t.check(tabulate((3, columns), |(_, c)| grid.at((77, c))), data[77 * columns..][..columns].repeat(3));
}

/// The table spans three of the smallest bindings.
fn reads_that_depend_on_data(t: &Subject) {
    let (table, keys) = (noise::<i16>(5001, 1), noise::<u32>(3001, 2));
    let (xs, is) = (Array::from(table.clone()).acc(), Array::from(keys.clone()).acc());
    t.check(is.map(|i| xs.at((i % 5001).cast::<usize>())), keys.iter().map(|&i| table[i as usize % 5001]));
    let next = Array::from_iter((0..101usize).map(|i| i * 7 % 101)).acc();
    t.check(next.map(|i| next.at(next.at(i))), (0..101).map(|i| i * 343 % 101));
}

fn neighbours_across_pieces(t: &Subject) {
    let t = t.with(|builder| builder.binding_limit(4096));
    let sizes = t.compile(|xs: Acc<i64>| tabulate(xs.len() - 1, |i| xs.at(i + 1) - xs.at(i)));
    for len in [1, 2, 511, 512, 513, 514, 1024, 1025, 20_001].into_iter().filter(|_| t.executes()) {
        let offsets: Vec<i64> = (0..len).map(|i| i * i).collect();
        let expected: Vec<i64> = (0..len - 1).map(|i| 2 * i + 1).collect();
        assert_same(sizes.call(&offsets).unwrap().as_slice().unwrap(), &expected);
    }
}

fn extents_that_depend_on_data(t: &Subject) {
    for sizes in [vec![2usize, 0, 3], vec![0, 0], vec![700, 1]] {
        let (total, most) = (sizes.iter().sum(), *sizes.iter().max().unwrap());
        let xs = Array::from(sizes.clone()).acc();
        t.check(sequence::<usize>(xs.sum()), 0..total);
        t.check(fill((xs.len(), xs.maximum()), 1usize).sum(), vec![most; sizes.len()]);
        let twice_removed = sequence::<usize>(fill(xs.sum(), 2usize).sum());
        t.check(twice_removed.reshape((2, tabulate((), |()| xs.sum().get()))), 0..2 * total);
        t.check(fill(tabulate((), |()| xs.at(0)), 9u8), vec![9; sizes[0]]);
    }
}

fn results_may_repeat_or_be_arguments(t: &Subject) {
    let f = t.compile(|(xs, k, _unused): (Acc<i32>, Scalar<i32>, Acc<u8>)| {
        let ys = &xs * &k;
        (xs, (ys.clone(), ys), k)
    });
    if t.executes() {
        let (xs, (mut first, second), k) = f.call((&vec![1, 2], 5, &vec![0])).unwrap();
        first.as_mut_slice().unwrap()[0] = 0;
        assert_eq!([xs, first, second].map(|array| array.to_vec().unwrap()), [[1, 2], [0, 10], [5, 10]]);
        assert_eq!(k.value().unwrap(), 5);
    }
}
