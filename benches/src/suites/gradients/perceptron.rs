//! The perceptron of the applications, with its step derived by `grad`.

use accfuse::prelude::*;
use accfuse::{grad, value_and_grad};

use super::Timed;
use super::mixtures::log_sum_exp_of;
pub use crate::suites::applications::learning::PERCEPTRON_PRODUCTS as PRODUCTS;
use crate::suites::applications::learning::{Examples, Layers, Perceptron, perceptron_step, step_of};
use crate::suites::applications::support::{Matrix, check_close};
use crate::timing::timer;
use crate::{Contest, Result};

fn cross_entropy(x: &Matrix, labels: &Acc<usize>, (w1, b1, w2, b2): Layers) -> Scalar<f32> {
    let hidden = (x.matmul(&w1) + b1.insert_axis(0)).map(|v| v.max(0.0));
    let scores = hidden.matmul(&w2) + b2.insert_axis(0);
    (log_sum_exp_of(&scores) - labels.imap(|i, label| scores.at((i, label)))).mean()
}

fn train((x, labels, w1, b1, w2, b2): Examples) -> Layers {
    let gradient =
        grad((w1.clone(), b1.clone(), w2.clone(), b2.clone()), |layers| cross_entropy(&x, &labels, layers));
    (w1 - gradient.0, b1 - gradient.1, w2 - gradient.2, b2 - gradient.3)
}

pub fn step_against_rust(backend: &Backend, products: usize) -> Result<Contest> {
    step_of(backend, products, train)
}

pub fn step_against_hand(backend: &Backend, products: usize) -> Result<Contest> {
    let by_hand = perceptron_step(backend, products)?.ours;
    Ok(Contest { peers: vec![("the same threads", by_hand)], ..step_of(backend, products, train)? })
}

/// The rows of the step check the gradient.
pub fn loss(backend: &Backend, products: usize, timed: Timed) -> Result<Contest> {
    let value =
        backend.run1(|(x, labels, w1, b1, w2, b2): Examples| cross_entropy(&x, &labels, (w1, b1, w2, b2)))?;
    let (data, own) = (Perceptron::new(products)?, Perceptron::new(products)?);
    let ours = value.call(data.arguments())?.value()?;
    let value = timer(move || Ok(value.call(own.arguments())?.wait()?));
    if timed == Timed::Value {
        let len = data.lens().iter().sum();
        let peer = move |threads, out: &mut [f32]| out[0] = data.loss(threads, out);
        return Contest::judged(len, value, Box::new(peer), &|out| check_close(&[ours], &out[..1], 1e-5));
    }
    let both = backend.run1(|(x, labels, w1, b1, w2, b2): Examples| {
        value_and_grad((w1, b1, w2, b2), |layers| cross_entropy(&x, &labels, layers))
    })?;
    check_close(&[both.call(data.arguments())?.0.value()?], &[ours], 1e-5)?;
    let ours = timer(move || {
        let (_, (w1, b1, w2, b2)) = both.call(data.arguments())?;
        Ok(w1.wait().and(b1.wait()).and(w2.wait()).and(b2.wait())?)
    });
    Ok(Contest { ours, peers: vec![("the same threads", value)] })
}
