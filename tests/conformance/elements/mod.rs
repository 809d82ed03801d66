//! Structs, fixed-size arrays and `f16` as elements, their sort keys, and random elements.

mod arrays;
mod float16;
mod float16_casts;
mod keys;
mod random;
mod structs;

use accfuse::prelude::*;
use accfuse::{f16, random, random_normal};
use accfuse_tests::config::shared;

#[test]
fn halves_and_random_numbers_are_computed_in_vectors() {
    let t = shared::cpu_avx2();
    let plans = [
        t.compile(|(x, y): (Acc<f16>, Acc<f16>)| x.zip_with(&y, |x, y| (x / y + x).max(y))).plan(),
        t.compile(|len: Scalar<usize>| random::<u32, _>(len, 1)).plan(),
        t.compile(|len: Scalar<usize>| random_normal::<f32, _>(len, 1)).plan(),
    ];
    for plan in plans.iter().filter(|_| t.backend.name().contains("AVX2")).map(ToString::to_string) {
        assert!([8, 16, 32, 64].iter().any(|lanes| plan.contains(&format!(", {lanes} lanes"))), "{plan}");
    }
}
