//! Compares the derivatives of a function of a matrix with its finite differences.

use accfuse::prelude::*;
use accfuse::{grad, jvp, vjp, vmap};
use accfuse_tests::Subject;
use accfuse_tests::config::shared;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub type Matrix = Acc<f64, Dim2>;
pub type Function<'f> = &'f dyn Fn(Matrix) -> Acc<f64>;

const STEP: f64 = 1e-5;
const TOLERANCE: f64 = 2e-6;

/// Makes tests of functions of a matrix, each with a result of any rank. After `in` come more shapes than 3 × 5.
macro_rules! differentiable {
    ($($name:ident $(in $shapes:tt)?: |$x:ident| $body:expr;)*) => {$(
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            fn check(t: &accfuse_tests::Subject) {
                let function = |$x: $crate::differences::Matrix| $body.flatten();
                $crate::differences::agrees(t, &[&[(3, 5)][..], $(&$shapes)?].concat(), &function);
            }

            accfuse_tests::conform!(@function interpreter (check));
            accfuse_tests::conform!(@function cpu (check));
            accfuse_tests::conform!(@long cpu_baseline (check));
            accfuse_tests::conform!(@long cpu_avx2 (check));
            accfuse_tests::conform!(@long cpu_tiny (check));
            accfuse_tests::conform!(@long gpu (check));
        }
    )*};
}
pub(crate) use differentiable;

/// Seeded numbers from 0.1 to 0.9.
pub fn numbers(len: usize, seed: u64) -> Vec<f64> {
    let mut rng = SmallRng::seed_from_u64(seed);
    (0..len).map(|_| rng.random_range(0.1..0.9)).collect()
}

#[track_caller]
pub fn assert_close(what: &str, actual: &[f64], expected: &[f64], tolerance: f64) {
    let scale = expected.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
    let is_close = actual.len() == expected.len()
        && actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance * scale);
    assert!(is_close, "{what}: {actual:?} is not {expected:?}");
}

/// The derivative of a function in a direction.
fn difference(f: &dyn Fn(&[f64]) -> Vec<f64>, x: &[f64], direction: &[f64]) -> Vec<f64> {
    let [above, below] =
        [STEP, -STEP].map(|step| f(&Vec::from_iter(x.iter().zip(direction).map(|(x, d)| x + step * d))));
    above.iter().zip(below).map(|(above, below)| (above - below) / (2.0 * STEP)).collect()
}

/// Checks both modes. The interpreter also checks the second derivatives in each order of the modes, and a batch, and
/// a CPU does for some of them.
pub fn agrees(t: &Subject, shapes: &[(usize, usize)], f: Function) {
    if !t.has::<f64>() {
        return;
    }
    let loss = |x: Matrix| f(x).imap(|i, y| (y + i.cast::<f64>() * 0.1).sin()).sum();
    let oracle = shared::interpreter().compile(|x: Matrix| (f(x.clone()), grad(x, loss)));
    let first = t.compile(|(x, u, v): (Matrix, Acc<f64>, Matrix)| {
        let (y, pullback) = vjp(x.clone(), f);
        (y, pullback.call(u), jvp(x, v, f))
    });
    let products = |(x, v): (Matrix, Matrix)| {
        let mut all = vec![jvp(x.clone(), v.clone(), |x| grad(x, loss)).1];
        if t.is_interpreter() || cfg!(long_tests) && !t.is_gpu() {
            all.push(grad(x.clone(), |x| (grad(x, loss) * &v).sum_all()));
            all.push(grad(x, |x| jvp(x, v.clone(), loss).1));
        }
        all
    };
    let second = (t.is_interpreter() || cfg!(long_tests)).then(|| t.compile(products));
    let batched =
        t.is_interpreter().then(|| t.backend.run1(|x: Acc<f64, accfuse::Dim3>| vmap(x, |x| grad(x, loss))));
    for &(rows, columns) in shapes.iter().filter(|_| t.executes()) {
        let matrix = |x: &[f64]| Array::from_shape_vec((rows, columns), x.to_vec()).unwrap();
        let value = |x: &[f64]| oracle.call(matrix(x)).unwrap().0.to_vec().unwrap();
        let gradient = |x: &[f64]| oracle.call(matrix(x)).unwrap().1.to_vec().unwrap();
        let [x, v] = [1, 2].map(|seed| numbers(rows * columns, seed));
        let (y, what) = (value(&x), |name: &str| format!("{name} at {rows} × {columns}"));
        let u = numbers(y.len(), 3);
        let weighted = |x: &[f64]| vec![value(x).iter().zip(&u).map(|(y, u)| y * u).sum()];
        let partial =
            |k| difference(&weighted, &x, &Vec::from_iter((0..x.len()).map(|own| f64::from(own == k))))[0];

        let (reverse_value, cotangent, (forward_value, tangent)) =
            first.call((matrix(&x), &u, matrix(&v))).unwrap();
        assert_close(&what("the value of vjp"), &reverse_value.to_vec().unwrap(), &y, 1e-11);
        assert_close(&what("the value of jvp"), &forward_value.to_vec().unwrap(), &y, 1e-11);
        assert_eq!(cotangent.shape(), (rows, columns));
        assert_close(
            &what("vjp"),
            &cotangent.to_vec().unwrap(),
            &Vec::from_iter((0..x.len()).map(partial)),
            TOLERANCE,
        );
        assert_close(&what("jvp"), &tangent.to_vec().unwrap(), &difference(&value, &x, &v), TOLERANCE);
        for (k, product) in
            second.iter().flat_map(|second| second.call((matrix(&x), matrix(&v))).unwrap()).enumerate()
        {
            assert_close(
                &what(&format!("second derivative {k}")),
                &product.to_vec().unwrap(),
                &difference(&gradient, &x, &v),
                20.0 * TOLERANCE,
            );
        }
        match &batched {
            Some(Ok(batched)) => {
                let found = batched
                    .call(Array::from_shape_vec((2, rows, columns), [&x[..], &v].concat()).unwrap())
                    .unwrap();
                assert_close(
                    &what("a batch"),
                    &found.to_vec().unwrap(),
                    &[gradient(&x), gradient(&v)].concat(),
                    1e-11,
                );
            }
            // Only a function that cannot be mapped itself has a gradient that cannot.
            Some(Err(error)) => {
                assert!(t.backend.run1(|x: Acc<f64, accfuse::Dim3>| vmap(x, loss)).is_err(), "{error}")
            }
            None => {}
        }
    }
}
