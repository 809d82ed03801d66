//! What the programs share: their data and their check.

use accfuse::{Acc, Array, Dim, Dim2, Elem, Prim};
use bytemuck::Pod;

use crate::peer::Threads;
use crate::suites::{host, random};
use crate::timing::timer;
use crate::{Contest, Result, check_elements};

pub type Matrix<T = f32> = Acc<T, Dim2>;

/// Numbers from -1 to 1.
pub fn uniform(len: usize, seed: u64) -> Vec<f64> {
    host(&random::<f64>(len, seed)).iter().map(|x| 2.0 * x - 1.0).collect()
}

pub fn uniform32(len: usize, seed: u64) -> Vec<f32> {
    uniform(len, seed).into_iter().map(|x| x as f32).collect()
}

pub fn below(bound: usize, len: usize, seed: u64) -> Vec<usize> {
    host(&random::<u32>(len, seed)).iter().map(|&bits| bits as usize % bound).collect()
}

pub fn bytes_below(bound: usize, len: usize, seed: u64) -> Vec<u8> {
    below(bound, len, seed).into_iter().map(|x| x as u8).collect()
}

pub fn matrix<T: Elem>(rows: usize, values: Vec<T>) -> Result<Array<T, Dim2>> {
    Ok(Array::from_shape_vec((rows, values.len() / rows), values)?)
}

/// The side of a cube of about so many elements.
pub fn cube_side(elements: usize) -> usize {
    (elements as f64).cbrt().round() as usize
}

/// Fails unless every difference is within `tolerance` times the peer's greatest magnitude.
pub fn check_close<T: Prim + Into<f64>>(ours: &[T], peers: &[T], tolerance: f64) -> Result<()> {
    let scale = peers.iter().fold(0.0, |most: f64, &x| most.max(x.into().abs()));
    check_elements(ours, peers, |a, b| (a.into() - b.into()).abs() <= tolerance * scale)
}

/// Our `call` against a `peer` whose buffer holds `len` results, followed by `scratch` elements.
pub fn race<T: Prim + Pod + Into<f64>, D: Dim>(
    [len, scratch]: [usize; 2],
    tolerance: f64,
    call: impl Fn() -> accfuse::Result<Array<T, D>> + 'static,
    peer: impl Fn(Threads, &mut [T]) + Send + Sync + 'static,
) -> Result<Contest> {
    let (result, ours) = (call()?, timer(move || Ok(call()?.wait()?)));
    let judge = |out: &[T]| check_close(result.as_slice()?, &out[..len], tolerance);
    Contest::judged(len + scratch, ours, Box::new(peer), &judge)
}
