//! Segmented folds and scans, and `expand`, against loops on the host.

use accfuse::prelude::*;
use accfuse::{ErrorKind, Segments};
use accfuse_tests::{Line, Subject, assert_same, conform, noise};

use crate::support::has_kernels;

conform!(segments_of_every_length, expanding, a_sparse_product_is_one_pass, segments_that_do_not_fit);
conform!(long on [gpu_tiny]: totals_of_another_type);

/// Affine maps compose associatively and do not commute.
fn segments_of_every_length(t: &Subject) {
    let program = t.compile(|(x, lengths): (Acc<(u32, u32)>, Acc<usize>)| {
        let (segments, compose) =
            (Segments::from_lengths(&lengths), |(a, b): (Exp<u32>, Exp<u32>), (c, d)| (a * c, b * c + d));
        (
            x.fold_segments(&segments, (3, 5), compose),
            x.scanl1_segments(&Segments::from_offsets(&segments.offsets()), compose),
        )
    });
    let compose =
        |(a, b): (u32, u32), (c, d): (u32, u32)| (a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d));
    let ragged = Vec::from_iter(noise::<u8>(300, 14).into_iter().map(|len| usize::from(len % 9)));
    let long = if t.config.is_tiny || t.is_interpreter() { 4097 } else { 70_000 };
    for lengths in [vec![], vec![0, 0], vec![1], vec![63, 0, 65], ragged, vec![0, 3, long, 0, 0, 1]] {
        // Tiny bindings cannot hold the sources of a gather from so many pieces.
        if !t.executes() || t.has_few_bindings() && lengths.contains(&long) {
            continue;
        }
        let len = lengths.iter().sum();
        let maps = Vec::from_iter(noise::<u32>(len, 15).into_iter().map(|a| a | 1).zip(noise(len, 16)));
        let (mut rest, mut totals, mut running) = (&maps[..], Vec::new(), Vec::new());
        for &len in &lengths {
            let segment = rest.split_off(..len).unwrap().iter().copied();
            totals.push(segment.clone().fold((3, 5), compose));
            running.extend(segment.scan((1, 0), |total, map| {
                *total = compose(*total, map);
                Some(*total)
            }));
        }
        let (folded, scanned) = program.call((&maps, &lengths)).unwrap();
        assert_same(&folded.to_vec().unwrap(), &totals);
        assert_same(&scanned.to_vec().unwrap(), &running);
    }
}

/// A polynomial hash of bytes. Its pieces join associatively, and do not commute.
fn totals_of_another_type(t: &Subject) {
    let program = t.compile(|(bytes, lengths): (Acc<u8>, Acc<usize>)| {
        bytes.fold_reduce_segments::<(u32, u32)>(
            &Segments::from_lengths(&lengths),
            (1, 0),
            |(power, hash), byte| (power * 31, hash * 31 + byte.cast::<u32>()),
            |(a, b), (c, d)| (a * c, b * c + d),
        )
    });
    for lengths in
        [vec![], vec![0, 256, 3], vec![1, 0, 257, 512, 0, 700]].into_iter().filter(|_| t.executes())
    {
        let bytes = noise::<u8>(lengths.iter().sum(), 17);
        let mut rest = &bytes[..];
        let step = |(power, hash): (u32, u32), &byte: &u8| {
            (power.wrapping_mul(31), hash.wrapping_mul(31).wrapping_add(byte.into()))
        };
        let expected = Vec::from_iter(
            lengths.iter().map(|&len| rest.split_off(..len).unwrap().iter().fold((1, 0), step)),
        );
        assert_same(&program.call((&bytes, &lengths)).unwrap().to_vec().unwrap(), &expected);
        let longer = program.call((&vec![0u8; bytes.len() + 1], &lengths)).and_then(|totals| totals.to_vec());
        assert_eq!(longer.unwrap_err().kind(), ErrorKind::ShapeMismatch);
    }
}

fn expanding(t: &Subject) {
    let sizes = |sizes: Vec<usize>| Array::from(sizes).acc();
    t.check(Segments::from_lengths(&sizes(vec![2, 0, 0, 3])).owners(), [0, 0, 3, 3, 3]);
    t.check(sizes(vec![]).expand(|size| size, |_, k| k), []);
    t.check(sizes(vec![0, 0]).expand(|size| size, |_, k| k), []);
    let expected = (0..90u32).flat_map(|x| (0..x % 31).map(move |k| (x, k as usize)));
    t.check(sequence::<u32>(90).expand(|x| (x % 31).cast(), |x, k| (x, k)), expected);
}

fn a_sparse_product_is_one_pass(t: &Subject) {
    let program =
        t.compile(|(offsets, columns, entries, x): (Acc<usize>, Acc<usize>, Acc<f32>, Acc<f32>)| {
            (entries * x.gather(&columns)).sum_segments(&Segments::from_offsets(&offsets))
        });
    // The other two check the offsets.
    has_kernels(t, &program, 3);
    if t.executes() {
        let product = program.call((&[0, 2, 2, 3], &[1, 0, 1], &[1.0, 2.0, 3.0], &[10.0, 100.0])).unwrap();
        assert_eq!(product.to_vec().unwrap(), [120.0, 0.0, 300.0]);
        let error = program.call((&[0, 1], &[2], &[1.0], &[10.0, 100.0])).and_then(|y| y.wait()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfBounds, "{error}");
    }
}

fn segments_that_do_not_fit(t: &Subject) {
    let (line, x, list) =
        (Line::default(), sequence::<i32>(5), |list: &[usize]| Array::from(list.to_vec()).acc());
    let short = Segments::from_lengths(&list(&[1, 3]));
    t.fails(line.mark(x.sum_segments(&short)), ErrorKind::ShapeMismatch, &line, &["add up to 4", "has 5"]);
    t.fails(
        line.mark(x.scanl1_segments(&short, |a, b| a + b)),
        ErrorKind::ShapeMismatch,
        &line,
        &["add up to 4"],
    );
    for (offsets, phrase) in [(&[0, 4, 3, 5][..], "offset 2 is 3"), (&[1, 5], "offset 0 is 1"), (&[], "none")]
    {
        t.fails(
            x.sum_segments(&line.mark(Segments::from_offsets(&list(offsets)))),
            ErrorKind::InvalidSize,
            &line,
            &[phrase],
        );
    }
    // These wrap round to the right total.
    let wrapping = line.mark(Segments::from_lengths(&list(&[usize::MAX, 6])));
    t.fails(x.sum_segments(&wrapping), ErrorKind::InvalidSize, &line, &[&usize::MAX.to_string()]);
}
