//! Random programs satisfy ⟨vjp(u), v⟩ = ⟨u, jvp(v)⟩. The two modes share only the partial derivatives of scalars.

use accfuse::prelude::*;
use accfuse::{Edge, array_cond, array_for, array_scan, jvp, vjp, vmap};
use accfuse_tests::{Subject, conform, setting};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::differences::numbers;

type Matrix = Acc<f32, Dim2>;

const OPERATIONS: u32 = 34;

/// Seeded choices.
struct Dice(SmallRng);

impl Dice {
    fn roll(&mut self, sides: u32) -> u32 {
        self.0.random_range(0..sides)
    }
}

/// A new matrix of the same shape from earlier ones. Values stay moderate.
fn operation(dice: &mut Dice, earlier: &[Matrix], depth: u32) -> Matrix {
    let [a, b] = [(); 2]
        .map(|()| earlier[earlier.len() - 1 - dice.roll(earlier.len().min(3) as u32) as usize].clone());
    let ((rows, columns), small) = (a.extents(), dice.roll(4) as usize);
    let (size, offset) = (columns.cast::<f32>(), small as isize - 2);
    match dice.roll(OPERATIONS - if depth == 0 { 4 } else { 0 }) {
        0 => (a * b).sin(),
        1 => a.zip_with(&b, |a, b| a.max(b) - a.abs() * 0.5),
        2 => a.zip_with(&b, |a, b| cond(a.gt(0.3), || a.sqrt() * b, || b.tanh())),
        3 => a.map(|a| (a * a + 1.0).ln()) / (b.exp() + 1.0),
        4 => a.reverse() + b.roll(offset as i64) * 0.5,
        5 => a.drop(small).concat(&b.take(small)),
        6 => a.transpose().reshape((rows, columns)),
        7 => a.step_by(small + 1).pad(1, &columns, 0.5).take(&columns),
        8 => {
            let edge = [Edge::Clamp, Edge::Mirror, Edge::Wrap, Edge::Constant(0.5), Edge::Keep]
                [dice.roll(5) as usize];
            a.stencil(edge, |w| (w.at((0, offset)) * w.at((1, 0)) + w.at((-1, 1))).sin())
        }
        9 => &a - b.mean().insert_axis(1) * a.transpose().maximum().insert_axis(0),
        10 => (a.matmul(&b.transpose()) / &size).sin().matmul(&a) / rows.cast::<f32>(),
        11 => a.scanl1(|a, b| a + b) / size,
        12 => a
            .zip(&b)
            .map(|(a, b)| (a.sin() * 0.9, b))
            .scanl1(|(a, b), (c, d)| (a * c, b * c + d))
            .unzip()
            .1
            .sin(),
        13 => a.scan_in_order(&b.mean(), |y, a| ((y * 0.5 + a).sin(), y * a.cos())),
        14 => b * a.map(|a| a.sin() * 0.01 + 1.0).product().insert_axis(1),
        15 => a.sort() - b.median().insert_axis(1),
        16 => a.gather_in_rows(&b.argsort()),
        17 => a.imap(|(i, j), x| x * b.at(((i + j) % &rows, (j * 3 + small) % &columns)).cos()),
        18 => {
            let places = tabulate(a.len(), |k| (k * k + small) % a.len().get());
            a.flatten()
                .scatter_with(&places, &b.flatten(), |new, old| new + old)
                .reshape((rows, columns))
                .tanh()
        }
        19 => {
            let places = tabulate(a.len(), |k| (k * 2 + small) % a.len().get());
            a.flatten().scatter(&places, &b.flatten()).reshape((rows, columns))
        }
        20 => a.set((0, ..), b.part((&rows - 1, ..)).sin()),
        21 => a.rfft().zip_with(&b.rfft(), |p, q| p * q.conj()).irfft(&columns) / size,
        22 => a.zip_with(&b, Exp::<Complex<f32>>::new).fft().map(|z| z.re() + z.im()) / size,
        23 => &a * b.filter(|b| b.gt(0.2)).map(|b| b.sin()).sum().cos(),
        24 => a.imap(|(i, j), x| fold_range(0, j.min(3), x, |y, k| (y + b.at((i, k))).sin())),
        25 => a.imap(|(i, _), x| {
            fold_range(0, columns.get(), x, |sum, k| sum + (b.at((i, k)) * x).sin() / size.get())
        }),
        26 => {
            let padded = a.pad(small, 0, 0.0);
            tabulate((rows, columns, small + 1), |(i, j, q)| padded.at((i, j + q)) * b.at((i, 0)).cos())
                .mean()
        }
        27 => vmap((&a, &b), |(a, b)| &a * a.dot(&b).sin()),
        28 => a.gt(0.4).select(a.ln(), &b),
        29 => a.compute() * b.sum_all().sin(),
        30 => array_for(0, small, a, |u, _| operation(dice, &[b, u], depth - 1)),
        31 => array_for(0, 2, (a, b), |(u, v), _| (operation(dice, &[u.clone(), v], depth - 1), u)).0,
        32 => array_scan(0, &rows, b.part((0, ..)), |h, i| ((&h * a.part((&i, ..))).cos(), h)).1,
        _ => {
            let [yes, no] = [(); 2].map(|()| Dice(SmallRng::seed_from_u64(dice.roll(u32::MAX).into())));
            let arm = |mut dice: Dice| operation(&mut dice, &[a.clone(), b.clone()], 0);
            array_cond(&a.part((0, 0)).gt(0.5), || arm(yes), || arm(no))
        }
    }
}

fn the_modes_are_transposes(t: &Subject) {
    let usual = if t.is_gpu() {
        3
    } else if t.is_interpreter() {
        60
    } else {
        8
    };
    let first = setting("ACCFUSE_RANDOM_SEED").unwrap_or(0) + 1000 * t.config.name.len() as u64;
    for seed in (first..).take(setting("ACCFUSE_RANDOM_CASES").unwrap_or(usual) as usize) {
        let program = |x: Matrix| {
            let (mut dice, mut all) = (Dice(SmallRng::seed_from_u64(seed)), vec![x]);
            (0..2 + seed % 4).for_each(|_| all.push(operation(&mut dice, &all, 2)));
            all.pop().expect("it has some")
        };
        let both = t.compile(|(x, u, v): (Matrix, Matrix, Matrix)| {
            [vjp(x.clone(), program).1.call(u), jvp(x, v, program).1]
        });
        for shape in [(1, 1), (3, 4), (5, 19)].into_iter().filter(|_| t.executes()) {
            let [x, u, v] = [1, 2, 3].map(|k| {
                Vec::from_iter(numbers(shape.0 * shape.1, 3 * seed + k).into_iter().map(|x| x as f32))
            });
            let [cotangent, tangent] = both
                .call(<(_, _, _)>::from(
                    [&x, &u, &v].map(|x| Array::from_shape_vec(shape, x.clone()).unwrap()),
                ))
                .unwrap();
            let terms = |a: &Array<f32, Dim2>, b: &[f32]| {
                Vec::from_iter(a.to_vec().unwrap().iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)))
            };
            let (left, right) = (terms(&cotangent, &v), terms(&tangent, &u));
            let (gap, size) = (
                left.iter().sum::<f64>() - right.iter().sum::<f64>(),
                left.iter().chain(&right).map(|x| x.abs()).sum::<f64>(),
            );
            assert!(
                gap.abs() <= 2e-5 * (size + 1.0),
                "seed {seed} at {shape:?}: {gap} of {size}\n{}",
                both.graph()
            );
        }
    }
}

conform!(the_modes_are_transposes);
