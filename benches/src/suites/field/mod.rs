//! Arithmetic on `BabyBear` and its quartic extension, against Plonky3's packed types.

mod plonky3;

use std::ops::Range;
use std::sync::Arc;

use accfuse::{Acc, Array, BabyBear, BabyBear4, Backend, Exp, Field};
use bytemuck::{cast_slice, cast_slice_mut, checked};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::host;
use crate::isa::Isa;
use crate::timing::timer;
use crate::{Contest, Mean, Result, Row, Suite, check_elements};
use plonky3::*;

/// Five operations on both fields, with the arrays resident and with transfers.
pub const SUITE: Suite = Suite {
    name: "field",
    rows,
    is_large: |row| row.group == "BabyBear4" && row.case.ends_with("transfers"),
    means: &[Mean::of_all("Field arithmetic", "Plonky3")],
};

const LEN: usize = 20 << 20;

#[derive(Clone, Copy)]
enum Program<F> {
    Unary(fn(Acc<F>) -> Acc<F>),
    Binary(fn(Exp<F>, Exp<F>) -> Exp<F>),
}

fn rows() -> Vec<Row> {
    let mut rows = rows_of::<BabyBear, 1>("BabyBear", &[MULTIPLY], &[INVERT, INVERT_PACKED]);
    rows.extend(rows_of::<BabyBear4, 4>(
        "BabyBear4",
        &[MULTIPLY_PACKED_QUARTICS, MULTIPLY_QUARTIC],
        &[INVERT_QUARTIC, INVERT_PACKED_QUARTICS],
    ));
    rows
}

fn rows_of<F: Field, const N: usize>(
    group: &'static str,
    multiply: &'static [Loop],
    invert: &'static [Loop],
) -> Vec<Row> {
    let operations: [(&str, Program<F>, &[Loop], f64); 5] = [
        ("add", Program::Binary(|x, y| x + y), &[ADD], 1.05),
        ("subtract", Program::Binary(|x, y| x - y), &[SUBTRACT], 1.05),
        ("multiply", Program::Binary(|x, y| x * y), multiply, 1.05),
        ("negate", Program::Unary(|x| -x), &[NEGATE], 1.05),
        ("invert", Program::Unary(|x| x.batch_inv()), invert, 0.8),
    ];
    let both = |(name, program, peers, goal): (&str, Program<F>, &'static [Loop], f64)| {
        [("resident", false), ("transfers", true)].map(|(place, transfers)| Row {
            group,
            case: format!("{name}/{place}"),
            peer: if Isa::suits_libraries() { "plonky3" } else { "plonky3 built for another CPU" },
            elements: LEN,
            bytes: LEN * size_of::<F>() * if matches!(program, Program::Unary(_)) { 2 } else { 3 },
            goal: Isa::suits_libraries().then_some(goal),
            setup: Box::new(move |backend, len| contest::<F, N>(backend, len, program, peers, transfers)),
        })
    };
    operations.into_iter().flat_map(both).collect()
}

/// Any word below the modulus is the stored form of a coefficient. Plonky3's batch inversion takes no zero.
fn random<F: Field>(len: usize, seed: u64) -> Array<F> {
    let mut rng = SmallRng::seed_from_u64(seed);
    let count = len * size_of::<F>() / size_of::<u32>();
    let words = Vec::from_iter((0..count).map(|_| rng.random_range(1..BabyBear::MODULUS)));
    checked::cast_slice(&words).to_vec().into()
}

/// With `transfers`, each call takes slices and its result is read on the host. The peer writes
/// the `N` words of each element.
fn contest<F: Field, const N: usize>(
    backend: &Backend,
    len: usize,
    program: Program<F>,
    loops: &[Loop],
    transfers: bool,
) -> Result<Contest> {
    let xs = random::<F>(len, 1);
    let ys = if let Program::Unary(_) = program { xs.clone() } else { random(len, 2) };
    let (x, y) = (xs.clone(), ys.clone());
    let call: Box<dyn Fn() -> accfuse::Result<Array<F>>> = match program {
        Program::Unary(f) => {
            let compiled = backend.run1(f)?;
            Box::new(move || if transfers { compiled.call(host(&x)) } else { compiled.call(&x) })
        }
        Program::Binary(f) => {
            let compiled = backend.run1(|(x, y): (Acc<F>, Acc<F>)| x.zip_with(&y, f))?;
            Box::new(
                move || if transfers { compiled.call((host(&x), host(&y))) } else { compiled.call((&x, &y)) },
            )
        }
    };
    let (result, mut peers) = (call()?, Vec::new());
    for &run in loops {
        let (xs, ys) = (xs.clone(), ys.clone());
        let peer = move |part: Range<usize>, out: &mut [[u32; N]]| {
            run(cast_slice(&host(&xs)[part.clone()]), cast_slice(&host(&ys)[part]), cast_slice_mut(out))
        };
        let judge = |out: &[[u32; N]]| check_elements(cast_slice(result.as_slice()?), out, |a, b| a == b);
        peers.extend(Contest::peers_by_parts(len, size_of::<F>(), Arc::new(peer), &judge)?);
    }
    let ours = timer(move || Ok(if transfers { call()?.as_slice().map(drop) } else { call()?.wait() }?));
    Ok(Contest { ours, peers })
}
