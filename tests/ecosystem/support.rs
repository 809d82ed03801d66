//! What several of these tests use.

use std::fmt::Debug;

use accfuse::{ErrorKind, FieldParameters, Fp, Word96};
use rand::SeedableRng;
use rand::rngs::SmallRng;

pub fn rng() -> SmallRng {
    SmallRng::seed_from_u64(2024)
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: accfuse::Result<T>, kind: ErrorKind, phrase: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(phrase), "{error}");
}

/// A field with an odd count of limbs, whose stored form no library with 64-bit limbs shares.
pub type Mersenne89 = Fp<Mersenne89Parameters>;

pub enum Mersenne89Parameters {}

impl FieldParameters for Mersenne89Parameters {
    type Word = Word96;
    const MODULUS: &str = "618970019642690137449562111";
    const GENERATOR: u64 = 3;
}
