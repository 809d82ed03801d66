//! Fixed-point transforms, against recorded vectors and against their definition.

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_tests::{Line, Subject, conform, noise};

conform!(
    recorded_vectors,
    any_number_of_samples,
    computed_operands,
    the_shortest_rows,
    bad_sizes_are_refused
);

type Number = Complex<i16>;

fn recorded_vectors(t: &Subject) {
    let lines = Vec::from_iter(include_str!("q15.txt").lines().filter(|line| !line.starts_with('#')));
    assert_eq!(lines.len(), 4 * 22);
    for case in lines.chunks(4) {
        let [twiddles, input, output] = [1, 2, 3].map(|k| {
            let parts = Vec::from_iter(case[k].split(' ').skip(1).map(|part| part.parse().unwrap()));
            Vec::from_iter(parts.chunks(2).map(|parts| Number::new(parts[0], parts[1])))
        });
        let rows = if t.config.is_tiny { 1 } else { 3 };
        let x = Array::from_shape_vec((rows, input.len()), input.repeat(rows)).unwrap().acc();
        let actual = match Vec::from_iter(case[0].split(' '))[..] {
            ["bfly4", samples, stride] => {
                let [samples, stride] = [samples, stride].map(|word| word.parse::<usize>().unwrap());
                assert_eq!(by_definition(&input, samples, stride, &twiddles), output);
                x.bfly4(samples, stride, &Array::from(twiddles).acc())
            }
            ["fft_q15"] => x.fft_q15(),
            _ => panic!("{} is no case", case[0]),
        };
        t.check(actual, output.repeat(rows));
    }
}

/// Random numbers, with many extremes among their parts.
fn numbers(len: usize, seed: u64) -> Vec<Number> {
    let part =
        |bits: u32| [i16::MIN, i16::MAX].get(bits as usize % 5).copied().unwrap_or((bits >> 16) as i16);
    noise::<u32>(2 * len, seed).chunks(2).map(|bits| Number::new(part(bits[0]), part(bits[1]))).collect()
}

fn by_definition(x: &[Number], samples: usize, stride: usize, twiddles: &[Number]) -> Vec<Number> {
    let wide = |z: Number| Complex::new(i32::from(z.re), i32::from(z.im));
    let round = |z: Complex<i32>| Complex::new((z.re + 16384) >> 15, (z.im + 16384) >> 15);
    let element = |position: usize| {
        let (j, k) = (position % samples, position / samples % 4);
        let term = |q: usize| {
            let scaled = round(wide(x[position - k * samples + q * samples]) * 8191);
            let turned = if q == 0 { scaled } else { round(scaled * wide(twiddles[q * j * stride])) };
            turned * Complex::new(0, -1).powu((q * k) as u32)
        };
        let sum: Complex<i32> = (0..4).map(term).sum();
        Number::new(sum.re as i16, sum.im as i16)
    };
    (0..x.len()).map(element).collect()
}

fn any_number_of_samples(t: &Subject) {
    let short = [(1, 9, 37), (2, 1, 19), (3, 2, 5), (4, 0, 9), (8, 1, 3), (27, 3, 2), (259, 1, 1)];
    let long = [(1, 1, 4099), (16, 2, 259), (600, 1, 17)].into_iter().filter(|_| !t.config.is_tiny);
    for (samples, stride, blocks) in short.into_iter().chain(long) {
        let (x, twiddles) = (numbers(4 * samples * blocks, 1), numbers(3 * (samples - 1) * stride + 1, 2));
        let expected = by_definition(&x, samples, stride, &twiddles);
        t.check(Array::from(x).acc().bfly4(samples, stride, &Array::from(twiddles).acc()), expected);
    }
}

fn computed_operands(t: &Subject) {
    let values = numbers(32, 3);
    let (x, reversed) = (Array::from(values.clone()).acc(), Vec::from_iter(values.iter().rev().copied()));
    t.check(x.bfly4(8, 1, &x), by_definition(&values, 8, 1, &values));
    t.check(x.reverse().bfly4(x.len() / 8, 2, &x), by_definition(&reversed, 4, 2, &values));
    let twice = x.bfly4(1, 1, &fill((), values[5]).reshape(1)).bfly4(2, fill(3, 1usize).sum(), &x.reverse());
    t.check(twice, by_definition(&by_definition(&values, 1, 1, &values[5..]), 2, 3, &reversed));
}

fn the_shortest_rows(t: &Subject) {
    let (values, none) = (numbers(3, 4), Array::from(numbers(0, 0)).acc());
    let x = Array::from(values.clone()).acc();
    t.check(x.reshape((3, 1)).fft_q15(), values);
    t.check(none.fft_q15(), []);
    t.check(none.reshape((0, 1 << 40)).fft_q15(), []);
    t.check(none.bfly4(1, 1, &x), []);
}

fn bad_sizes_are_refused(t: &Subject) {
    let (line, x) = (Line::default(), Array::from(numbers(24, 5)).acc());
    t.fails(line.mark(x.bfly4(4, 1, &x)), ErrorKind::InvalidSize, &line, &["24 values", "4 × 4"]);
    t.fails(line.mark(x.bfly4(0, 1, &x)), ErrorKind::InvalidSize, &line, &["4 × 0"]);
    t.fails(line.mark(x.bfly4(1 << 62, 1, &x)), ErrorKind::InvalidSize, &line, &["24 values"]);
    t.fails(
        line.mark(x.bfly4(3, 4, &x)),
        ErrorKind::OutOfBounds,
        &line,
        &["24 twiddles is too short", "need 25"],
    );
    t.fails(line.mark(x.bfly4(3, usize::MAX, &x)), ErrorKind::OutOfBounds, &line, &["too short"]);
    t.fails(line.mark(x.slice(0, 8).fft_q15()), ErrorKind::InvalidSize, &line, &["power of 4, not 8"]);
}
