//! The transforms of arkworks, for one row.

// Its derive tests a feature of this crate to choose its assembly, which is unsafe code.
#![allow(unsafe_code, missing_docs, clippy::undocumented_unsafe_blocks)]

use accfuse::{FieldParameters, Fp};
use ark_ff::{Fp256, MontBackend, MontConfig, PrimeField};
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};
use bytemuck::Pod;

use super::{Job, on_pools};
use crate::timing::Timer;
use crate::{Result, check_elements};

#[derive(MontConfig)]
#[modulus = "3618502788666131213697322783095070105623107215331596699973092056135872020481"]
#[generator = "3"]
pub struct StarkConfig;
pub type Stark252 = Fp256<MontBackend<StarkConfig, 4>>;

/// The peer on one thread and on all.
pub fn peers<P: FieldParameters<Word: Pod>, F: PrimeField>(
    job: Job,
    len: usize,
    input: &[Fp<P>],
    expected: &[Fp<P>],
) -> Result<Vec<(&'static str, Timer)>> {
    let theirs = |x: &Fp<P>| F::from_le_bytes_mod_order(bytemuck::bytes_of(&x.to_integer()));
    let [input, expected] = [input, expected].map(|rows| Vec::from_iter(rows[..len].iter().map(theirs)));
    let subgroup = Radix2EvaluationDomain::<F>::new(len).ok_or("arkworks has no such domain")?;
    let is_coset = matches!(job, Job::CosetForward | Job::CosetInverse);
    let domain = if is_coset {
        subgroup.get_coset(F::GENERATOR).ok_or("arkworks has no such coset")?
    } else {
        subgroup
    };
    let step = move |values: &mut Vec<F>| match job {
        Job::Inverse | Job::CosetInverse => domain.ifft_in_place(values),
        _ => domain.fft_in_place(values),
    };
    on_pools(["1 thread", "rayon"], &input, step, &|values| check_elements(&expected, values, |a, b| a == b))
}
