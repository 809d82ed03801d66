//! Random programs satisfy ⟨vjp(u), v⟩ = ⟨u, jvp(v)⟩. The two modes share only the partial derivatives of
//! scalars. If a program's derivative has no jumps, both numbers must also be the interpreter's.
//!
//! No fixed tolerance suits all programs, since some magnify a rounding error many times and some cancel large
//! terms. So the test is that of backward error: the numbers may differ by a small multiple of what they change
//! by when the arguments are nudged in their last bits. The interpreter measures that, so that a backend's own
//! mistakes cannot widen its margin.

use accfuse::prelude::*;
use accfuse::{
    Edge, Segments, array_cond, array_for, array_scan, array_while, custom_vjp, einsum, jvp, vjp, vmap,
};
use accfuse_tests::{Subject, conform, scaled};
use proptest::prelude::{Strategy, any, prop_assert};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::campaign::{Verdict, check_all};
use super::judge::{INTERPRETER, Judge};

conform!(the_modes_are_transposes);

type Matrix = Acc<f32, Dim2>;
type Modes = Compiled<(Matrix, Matrix, Matrix), [Matrix; 2]>;

const OPERATIONS: u32 = 42;
/// The operations whose derivative jumps, so that a rounding error in a value can change it by any amount.
const JUMPING: [u32; 9] = [1, 2, 9, 15, 16, 23, 28, 31, 41];

/// The relative size of a nudge, which is the bound on the error of a sum.
const NUDGE: f32 = 2e-5;
const NUDGED_CALLS: usize = 8;

/// Seeded choices.
struct Dice {
    rng: SmallRng,
    has_drawn_a_jump: bool,
}

impl Dice {
    fn new(seed: u64) -> Self {
        Self { rng: SmallRng::seed_from_u64(seed), has_drawn_a_jump: false }
    }

    fn roll(&mut self, sides: u32) -> u32 {
        self.rng.random_range(0..sides)
    }
}

/// A new matrix of the same shape from earlier ones. None squares its values, so none overflows in a loop.
fn operation(dice: &mut Dice, earlier: &[Matrix], depth: u32) -> Matrix {
    let [a, b] = [(); 2]
        .map(|()| earlier[earlier.len() - 1 - dice.roll(earlier.len().min(3) as u32) as usize].clone());
    let ((rows, columns), small) = (a.extents(), dice.roll(4) as usize);
    let (size, offset) = (columns.cast::<f32>(), small as isize - 2);
    let choice = dice.roll(OPERATIONS - if depth == 0 { 5 } else { 0 });
    dice.has_drawn_a_jump |= JUMPING.contains(&choice);
    match choice {
        0 => (a * b).sin(),
        1 => a.zip_with(&b, |a, b| a.max(b) - a.abs() * 0.5),
        2 => a.zip_with(&b, |a, b| cond(a.gt(0.3), || a.sqrt() * b, || b.tanh())),
        3 => a.map(|a| (a * a + 1.0).ln()) / (b.cos().exp() + 1.0),
        4 => a.reverse() + b.roll(offset as i64) * 0.5,
        5 => a.drop(small).concat(&b.take(small)),
        6 => a.transpose().reshape((rows, columns)),
        7 => a.step_by(small + 1).pad(1, &columns, 0.5).take(&columns),
        8 => {
            let edge = [Edge::Clamp, Edge::Mirror, Edge::Wrap, Edge::Constant(0.5), Edge::Keep]
                [dice.roll(5) as usize];
            a.stencil(edge, |w| (w.at((0, offset)) * w.at((1, 0)) + w.at((-1, 1))).sin())
        }
        9 => &a - b.mean().sin().insert_axis(1) * a.transpose().maximum().insert_axis(0),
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
        21 => {
            a.rfft().zip_with(&b.rfft(), |p, q| p * q.conj()).irfft(&columns).map(|c| (c / size.get()).sin())
        }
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
        30 => (a.dct() * b.cos()).idct() + b.variance().sin().insert_axis(1),
        31 => a.top_k(small).0.concat(&b.drop(small)),
        32 => {
            let segments = Segments::from_offsets(&tabulate(5, |k| k * k * a.len().get() / 16));
            let sums = b.flatten().sum_segments(&segments).gather(&segments.owners());
            let running = a.flatten().scanl1_segments(&segments, |a, b| a + b);
            ((running - sums).reshape(a.shape()) / size).sin()
        }
        33 => (einsum::<f32, Dim2>("ij,kj,kl->il", (&a, &b.cos(), &a.sin())) / a.len().cast::<f32>()).tanh(),
        34 => &a * b.fold_in_order(0.5f32, |y, b| (y * b).cos()).insert_axis(1),
        35 => a.set_with((.., 1..), b.take(columns - 1), |new, old| new.sin() * old),
        36 => {
            let by_rule = custom_vjp(a.clone(), |a| a.sin(), |a, _, cotangent| cotangent * a.cos());
            by_rule * b.stop_gradient().cos() + b.sin().with_gradient_of(&(&a * 0.5))
        }
        37 => {
            let step = |(u, k): (Matrix, Scalar<usize>)| (operation(dice, &[b, u], depth - 1), k * 2);
            array_while((a, columns), |(_, k)| k.lt(8), step).0
        }
        38 => array_for(0, small, a, |u, _| operation(dice, &[b, u], depth - 1)),
        39 => array_for(0, 2, (a, b), |(u, v), _| (operation(dice, &[u.clone(), v], depth - 1), u)).0,
        40 => array_scan(0, &rows, b.part((0, ..)), |h, i| ((&h * a.part((&i, ..))).cos(), h)).1,
        _ => {
            let [yes, no] = [(); 2].map(|()| Dice::new(dice.roll(u32::MAX).into()));
            let arm = |mut dice: Dice| operation(&mut dice, &[a.clone(), b.clone()], 0);
            array_cond(&a.part((0, 0)).gt(0.5), || arm(yes), || arm(no))
        }
    }
}

fn the_modes_are_transposes(t: &Subject) {
    let quick = if t.is_interpreter() { 60 } else { 8 };
    let programs = (any::<u64>().no_shrink(), 1..6usize);
    check_all(t, programs, [quick, 3], |&(seed, steps)| are_transposes(t, seed, steps));
}

/// The two inner products, each with the sum of the magnitudes of its terms.
fn products(
    modes: &Modes,
    shape: (usize, usize),
    numbers: &[Vec<f32>; 3],
) -> accfuse::Result<[(f64, f64); 2]> {
    let arguments = numbers.clone().map(|x| Array::from_shape_vec(shape, x).unwrap());
    let ([cotangent, tangent], [_, u, v]) = (modes.call(<(_, _, _)>::from(arguments))?, numbers);
    Ok([(cotangent.to_vec()?, v), (tangent.to_vec()?, u)].map(|(a, b)| {
        let terms = a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b));
        (terms.clone().sum(), terms.map(f64::abs).sum())
    }))
}

fn are_transposes(t: &Subject, seed: u64, steps: usize) -> Verdict {
    let has_jumps = std::cell::Cell::new(false);
    let function = |x: Matrix| {
        let (mut dice, mut all) = (Dice::new(seed), vec![x]);
        (0..steps).for_each(|_| all.push(operation(&mut dice, &all, 2)));
        has_jumps.set(dice.has_drawn_a_jump);
        all.pop().expect("it has some")
    };
    let both =
        |(x, u, v): (Matrix, Matrix, Matrix)| [vjp(x.clone(), function).1.call(u), jvp(x, v, function).1];
    let (subject, oracle) = (t.compile(both), INTERPRETER.run1(both)?);
    let judge = Judge { may_lack_bindings: t.has_few_bindings(), ..Judge::default() };
    let mut rng = SmallRng::seed_from_u64(!seed);
    for shape in [(1, 1), (3, 4), scaled((5, 19), (5, 37))].into_iter().filter(|_| t.executes()) {
        let numbers =
            [(); 3].map(|()| Vec::from_iter((0..shape.0 * shape.1).map(|_| rng.random_range(0.1..0.9f32))));
        let found = match products(&subject, shape, &numbers) {
            // The tape of a loop may be many times as large as its matrix.
            Err(error) if shape.1 > 4 && judge.is_out_of_bindings(&error) => continue,
            found => found?,
        };
        let expected =
            if has_jumps.get() || t.is_interpreter() { found } else { products(&oracle, shape, &numbers)? };
        let gaps = [found[1], expected[0], expected[1]].map(|other| (other.0 - found[0].0).abs());
        let is_within = |margin: f64| gaps.iter().all(|&gap| gap <= margin && gap.is_finite());
        let floor = f64::from(NUDGE) * (expected[0].1 + expected[1].1 + 1.0);
        if is_within(floor) {
            continue;
        }
        let (mut change, exact) = (0.0f64, products(&oracle, shape, &numbers)?);
        for _ in 0..NUDGED_CALLS {
            let mut nudged = numbers.clone();
            nudged.iter_mut().flatten().for_each(|x| *x *= 1.0 + rng.random_range(-NUDGE..NUDGE));
            let [left, right] = products(&oracle, shape, &nudged)?;
            change = change.max((left.0 - exact[0].0).abs() + (right.0 - exact[1].0).abs());
        }
        prop_assert!(
            is_within(floor + 4.0 * change),
            "at {shape:?}: {found:?}, beside {expected:?}, where nudges give {change}\n{}",
            subject.graph()
        );
    }
    Ok(true)
}
