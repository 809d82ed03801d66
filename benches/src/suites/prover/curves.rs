//! Multi-scalar multiplication on BN254.

use accfuse::prelude::*;
use accfuse_crypto::arkworks::{from_elements, from_points, to_point};
use accfuse_crypto::{Bn254, msm};
use ark_bn254::{Fr, G1Projective};
use ark_ec::{CurveGroup, PrimeGroup, VariableBaseMSM};
use ark_ff::{Field, PrimeField};

use super::{Contest, Result, Row, check_elements, host, library, ours, random, row};

pub fn rows() -> Vec<Row> {
    let cases = [
        ("2^16", 16, false),
        ("2^20", 20, false),
        ("2^16/half_ones", 16, true),
        ("2^20/half_ones", 20, true),
    ];
    // A point and its scalar are three elements.
    let to_row = |(case, bits, skewed)| {
        row(("msm", case), "arkworks", (3usize << bits, 32), 0.6, move |backend, len| {
            contest(backend, len / 3, skewed)
        })
    };
    cases.map(to_row).into()
}

pub fn scalars(len: usize, seed: u64) -> Vec<Fr> {
    host(&random::<u8>(32 * len, seed)).chunks(32).map(Fr::from_le_bytes_mod_order).collect()
}

fn contest(backend: &Backend, len: usize, skewed: bool) -> Result<Contest> {
    let mut scalars = scalars(len, 1);
    let [first, step] = [0, 1].map(|k| G1Projective::generator() * scalars[k]);
    // With one step between neighbours, the sums in a bucket would meet.
    let points = std::iter::successors(Some(first), |&point| Some(point + point + step));
    let points = G1Projective::normalize_batch(&Vec::from_iter(points.take(len)));
    if skewed {
        scalars.iter_mut().step_by(2).for_each(|scalar| *scalar = Fr::ONE);
    }
    let program = backend.run1(|(points, scalars)| msm::<Bn254>(&points, &scalars))?;
    let input = (from_points(&points)?, from_elements(&scalars)?);
    let (result, ours) = ours(move || program.call((&input.0, &input.1)))?;
    let expected = to_point(result[0])?;
    let judge = |sum: G1Projective| check_elements(&[expected], &[sum.into_affine()], |a, b| a == b);
    Ok(Contest {
        ours,
        peers: library(|| (), move |()| G1Projective::msm_unchecked(&points, &scalars), judge)?,
    })
}
