//! Field transforms equal those of arkworks and Plonky3, at every power of two: up to 2^20 in the long tests.

// The derive of arkworks makes unsafe code.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use accfuse::prelude::*;
use accfuse_benches::Result;
use accfuse_benches::programs::{Element, Job};
use accfuse_benches::suites::fft::{arkworks, plonky3};
use ark_ff::{Fp256, MontBackend, MontConfig};

#[derive(MontConfig)]
#[modulus = "21888242871839275222246405745257275088548364400416034343698204186575808495617"]
#[generator = "5"]
struct Bn254;

#[derive(MontConfig)]
#[modulus = "52435875175126190479447740508185965837690552500527637822603658699938581184513"]
#[generator = "7"]
struct Bls12381;

/// The four jobs take turns. A peer is made only if its result is the same as ours.
fn check<T: Element, R>(quick_bits: usize, peers: fn(Job, usize, &[T], &[T]) -> Result<R>) {
    let is_long = std::env::var("ACCFUSE_LONG_TESTS").is_ok_and(|setting| setting == "1");
    let (backend, jobs) =
        (Backend::cpu().unwrap(), [Job::Forward, Job::CosetInverse, Job::Inverse, Job::CosetForward]);
    for (bits, job) in (0..=if is_long { 20 } else { quick_bits }).zip(jobs.into_iter().cycle()) {
        let input = Array::from_shape_vec((1, 1 << bits), T::random(1 << bits)).unwrap();
        let ours = backend.run(T::transform(job, &input.acc())).unwrap();
        if let Err(error) = peers(job, 1 << bits, input.as_slice().unwrap(), ours.as_slice().unwrap()) {
            panic!("{job:?} at 2^{bits}: {error}");
        }
    }
}

#[test]
fn goldilocks() {
    check(16, plonky3::goldilocks);
}

#[test]
fn baby_bear() {
    check(16, plonky3::baby_bear);
}

#[test]
fn stark() {
    check::<Stark252, _>(12, arkworks::peers::<_, arkworks::Stark252>);
}

#[test]
fn bn254() {
    check::<Bn254Fr, _>(8, arkworks::peers::<_, Fp256<MontBackend<Bn254, 4>>>);
}

#[test]
fn bls12_381() {
    check::<Bls12381Fr, _>(8, arkworks::peers::<_, Fp256<MontBackend<Bls12381, 4>>>);
}
