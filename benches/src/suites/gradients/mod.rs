//! Losses and their gradients. The first five follow GradBench's.
//!
//! Each has two rows: its value against hand-written Rust, and its value and gradient against that value alone.

mod fields;
mod mixtures;
mod perceptron;
mod sequences;
mod simd;
mod vision;

use accfuse::{Args, Array, Arrays, Backend, Dim, Elem, Scalar, value_and_grad};
use bytemuck::{Pod, cast_slice};

use super::applications::support::{check_close, uniform};
use crate::peer::Threads;
use crate::timing::timer;
use crate::{Contest, Mean, Result, Row, Suite};

/// Reverse mode on a CPU or a GPU.
pub const SUITE: Suite = Suite::new(
    "gradients",
    rows,
    &[
        Mean { includes: |row| row.case == "value", ..Mean::of_all("Losses", "Hand-written Rust") },
        Mean {
            name: "Losses with gradients",
            peer: "Our own loss alone",
            includes: |row| row.case == "gradient",
            goal: Some(2.0),
        },
    ],
);

/// What a row times.
#[derive(Clone, Copy, PartialEq)]
enum Timed {
    Value,
    Gradient,
}

type Setup = fn(&Backend, usize, Timed) -> Result<Contest>;

fn rows() -> Vec<Row> {
    let losses: [(&str, usize, usize, Setup); 9] = [
        ("log_sum_exp", 1_280_000, 8, mixtures::log_sum_exp),
        ("gmm", mixtures::GMM_PRODUCTS, 0, mixtures::gmm),
        ("kmeans", mixtures::KMEANS_TERMS, 0, mixtures::kmeans),
        ("lstm", sequences::LSTM_CELLS, 2, sequences::lstm),
        ("bundle_adjustment", vision::OBSERVATIONS, 32, vision::bundle_adjustment),
        ("perceptron", perceptron::PRODUCTS, 0, perceptron::loss),
        ("heat", fields::HEAT_UPDATES, 0, fields::heat),
        ("heat_conductivity", fields::HEAT_UPDATES, 0, fields::heat_by_conductivity),
        ("spectrum", 1 << 20, 12, fields::spectrum),
    ];
    let mut rows = Vec::new();
    for (group, elements, bytes, setup) in losses {
        for (case, peer, goal, timed) in
            [("value", "rust", 1.5, Timed::Value), ("gradient", "our value", 3.0, Timed::Gradient)]
        {
            let setup = Box::new(move |backend: &Backend, len| setup(backend, len, timed));
            rows.push(Row {
                group,
                case: case.into(),
                peer,
                elements,
                bytes: elements * bytes,
                goal: Some(goal),
                setup,
            });
        }
    }
    let step = |case: &str, peer, setup: fn(&Backend, usize) -> Result<Contest>| Row {
        group: "perceptron",
        case: case.into(),
        peer,
        elements: perceptron::PRODUCTS,
        bytes: 0,
        goal: Some(1.0),
        setup: Box::new(setup),
    };
    rows.extend([
        step("step", "rust", perceptron::step_against_rust),
        step("step_by_hand", "our step, derived by hand", perceptron::step_against_hand),
    ]);
    rows
}

/// The values of the arguments of a loss.
trait Parameters: Clone + 'static {
    /// All their floats, in order.
    fn floats(&self) -> Result<Vec<f64>>;
    fn wait(&self) -> Result<()>;
}

impl<T: Elem + Pod, D: Dim> Parameters for Array<T, D> {
    fn floats(&self) -> Result<Vec<f64>> {
        Ok(cast_slice(&self.to_vec()?).to_vec())
    }

    fn wait(&self) -> Result<()> {
        Ok(Array::wait(self)?)
    }
}

impl<A: Parameters, B: Parameters> Parameters for (A, B) {
    fn floats(&self) -> Result<Vec<f64>> {
        Ok([self.0.floats()?, self.1.floats()?].concat())
    }

    fn wait(&self) -> Result<()> {
        self.0.wait().and(self.1.wait())
    }
}

/// A row of a loss at some parameters. The `peer` takes all their floats, and so much scratch space. The gradient is
/// checked against its finite difference in a random direction.
fn contest<A: Arrays<Values: Parameters + Args<A>> + 'static>(
    (backend, timed): (&Backend, Timed),
    (at, loss): (A::Values, impl Fn(A) -> Scalar<f64>),
    scratch: usize,
    peer: impl Fn(Threads, &[f64], &mut [f64]) -> f64 + Send + Sync + 'static,
) -> Result<Contest> {
    const STEP: f64 = 1e-6;
    let (floats, value) = (at.floats()?, backend.run1(&loss)?);
    let (own, ours) = (at.clone(), value.call(at.clone())?.value()?);
    let value = timer(move || Ok(value.call(own.clone())?.wait()?));
    if timed == Timed::Value {
        let peer = move |threads, out: &mut [f64]| out[0] = peer(threads, &floats, &mut out[8..]);
        return Contest::judged(8 + scratch, value, Box::new(peer), &|out| {
            check_close(&[ours], &out[..1], 1e-10)
        });
    }
    let both = backend.run1(|at: A| value_and_grad(at, &loss))?;
    let (direction, (same, gradient)) = (uniform(floats.len(), 99), both.call(at.clone())?);
    let [above, below] = [STEP, -STEP].map(|step| {
        peer(
            Threads::One,
            &Vec::from_iter(floats.iter().zip(&direction).map(|(x, d)| x + step * d)),
            &mut vec![0.0; scratch],
        )
    });
    let slope = gradient.floats()?.iter().zip(&direction).map(|(g, d)| g * d).sum();
    check_close(&[same.value()?], &[ours], 1e-10)?;
    check_close(&[slope], &[(above - below) / (2.0 * STEP)], 1e-4)?;
    Ok(Contest {
        ours: timer(move || both.call(at.clone())?.1.wait()),
        peers: vec![("the same threads", value)],
    })
}
