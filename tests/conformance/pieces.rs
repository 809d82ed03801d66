//! Arrays that a GPU keeps in more pieces, or kernels that have more columns, than it can bind.

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_tests::{Line, Subject, assert_same, conform, noise, scaled};

conform! {
    narrow_elements_are_transposed, columns_are_folded, a_fold_stores_narrow_elements_across_pieces,
    scattered_reads_report_their_lowest_fault, a_gather_from_many_pieces_is_right_or_refused,
    positions_past_32_bits,
}
conform!(long on [gpu]: many_mixed_fields_are_mapped_and_folded);

fn in_small_pieces(t: &Subject) -> Subject {
    t.with(|builder| builder.binding_limit(1024))
}

/// The array has 41 pieces, and a word of the result takes from both its ends.
fn narrow_elements_are_transposed(t: &Subject) {
    let (rows, columns) = (401, 103);
    let data = noise::<u8>(rows * columns, 1);
    let grid = Array::from_shape_vec((rows, columns), data.clone()).unwrap().acc();
    let transposed = tabulate((columns, rows), |(c, r)| grid.at((r, c)));
    in_small_pieces(t).check(transposed, (0..rows * columns).map(|p| data[p % rows * columns + p / rows]));
}

/// A single block of each fold reads from 40 pieces.
fn columns_are_folded(t: &Subject) {
    let (t, rows, columns) = (in_small_pieces(t), 70, 300);
    let data = noise::<u16>(rows * columns, 1);
    let grid = Array::from_shape_vec((rows, columns), data.clone()).unwrap().acc();
    let column = |c: usize| data[c..].iter().step_by(columns).copied();
    let transposed = tabulate((9, rows), |(c, r)| grid.at((r, c)));
    t.check(transposed.sum(), (0..9).map(|c| column(c).fold(0, u16::wrapping_add)));
    let horner = transposed.map(|x| (constant(3u16), x)).fold((1, 7), |(a, b), (c, d)| (a * c, b * c + d));
    let expected = |c| column(c).fold(7u16, |total, x| total.wrapping_mul(3).wrapping_add(x));
    t.check(horner.unzip().1, (0..9).map(expected));
}

fn a_fold_stores_narrow_elements_across_pieces(t: &Subject) {
    let (rows, columns) = (11, 333);
    let data = noise::<u8>(rows * columns, 1);
    let successors = Array::from_shape_vec((rows, columns), data.clone()).unwrap().acc() + 1;
    let expected = Vec::from_iter(data.iter().map(|x| x.wrapping_add(1)));
    if let Some((sums, successors)) = in_small_pieces(t).run((successors.sum(), successors)) {
        assert_same(successors.as_slice().unwrap(), &expected);
        let sum = |row: &[u8]| row.iter().copied().fold(0, u8::wrapping_add);
        assert_same(sums.as_slice().unwrap(), &Vec::from_iter(expected.chunks(columns).map(sum)));
    }
}

fn many_mixed_fields_are_mapped_and_folded(t: &Subject) {
    type Four = (u8, u64, i16, u32);
    type FourExps = (Exp<u8>, Exp<u64>, Exp<i16>, Exp<u32>);
    let (t, rows, columns) = (in_small_pieces(t), 13, 101);
    let four = |i: usize| (i as u8, (i as u64) << 30, -(i as i16), i as u32 * 7);
    let data = Vec::from_iter((0..rows * columns).map(|i| [four(i), four(i + 1), four(3 * i)]));
    let tuples = data.iter().map(|&fields| <(Four, Four, Four)>::from(fields)).collect();
    let xs = Array::from_shape_vec((rows, columns), tuples).unwrap().acc();
    let xor = |a: FourExps, b: FourExps| (a.0 ^ b.0, a.1 ^ b.1, a.2 ^ b.2, a.3 ^ b.3);
    let native = |a: Four, b: Four| (a.0 ^ b.0, a.1 ^ b.1, a.2 ^ b.2, a.3 ^ b.3);

    let pairs = xs.map(|(a, b, c)| (xor(a, b), xor(b, c), xor(c, a)));
    t.check(pairs, data.iter().map(|&[a, b, c]| (native(a, b), native(b, c), native(c, a))));
    let total = |row: &[[Four; 3]], k: usize| row.iter().map(|fields| fields[k]).reduce(native).unwrap();
    let totals = xs.fold1(|p, q| (xor(p.0, q.0), xor(p.1, q.1), xor(p.2, q.2)));
    t.check(totals, data.chunks(columns).map(|row| (total(row, 0), total(row, 1), total(row, 2))));
}

fn scattered_reads_report_their_lowest_fault(t: &Subject) {
    let (t, line, n) = (in_small_pieces(t), Line::default(), 12_000usize);
    let xs = Array::from_iter((0..n as u32).map(|i| u32::from(i % 1000 != 777))).acc();
    let quotients = tabulate(n, |i| line.mark(i.cast::<u32>() / (xs.at(i) & xs.at(n - 1 - i))));
    // 11,999 - 222 is 11,777.
    t.fails(quotients.clone(), ErrorKind::DivideByZero, &line, &["divide 222 "]);
    t.fails(quotients.sum(), ErrorKind::DivideByZero, &line, &["divide 222 "]);
}

fn a_gather_from_many_pieces_is_right_or_refused(t: &Subject) {
    let (t, table, keys) = (in_small_pieces(t), noise::<u32>(50_000, 1), [49_999usize, 0, 25_000]);
    let xs = Array::from(table.clone()).acc();
    match t.attempt(Array::from_iter(keys).acc().map(|i| xs.at(i))) {
        Some(Ok(values)) => assert_eq!(values, keys.map(|i| table[i])),
        Some(Err(error)) => {
            assert!(t.is_gpu() && error.kind() == ErrorKind::Unsupported, "{error:?}");
            assert!(error.to_string().contains("gather"), "{error}");
        }
        None => {}
    }
    t.check_health();
}

/// A quick run has one extent past 32 bits, which takes the same code. A long run has the positions too.
fn positions_past_32_bits(t: &Subject) {
    let far = (1usize << 32) + 3;
    let xs = sequence::<u64>(far);
    if !t.is_interpreter() {
        t.check(tabulate((3, 5), |(r, c)| xs.at(far - 1 - 5 * r - c)), (far as u64 - 15..far as u64).rev());
        t.check(tabulate(9001, |i| xs.at(far - 1 - i)).minimum(), [far as u64 - 9001]);
    }
    if scaled(false, !t.is_interpreter() && !t.config.is_tiny) {
        let bytes = xs.map(|x| (x ^ (x >> 28u32)).cast::<u8>()).compute();
        let tail = tabulate(6, |i| bytes.at(far - 6 + i));
        t.check(tail.zip(&fill(6, bytes.map(Exp::cast::<u64>).sum())), {
            // Each full run of 256 holds every byte once.
            let sum = (1 << 24) * (255 * 128) + 16 + 17 + 18;
            (far - 6..far).map(move |x| ((x ^ (x >> 28)) as u8, sum))
        });
    }
}
