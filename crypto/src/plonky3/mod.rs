//! Plonky3's transforms and commitments on a backend, with the same results as its own.
//!
//! Plonky3's traits cannot return errors, so their implementations here panic with the error's message.

mod dft;
mod fields;
mod mmcs;

pub use dft::Dft;
pub use fields::{Plonky3Field, from_matrix, to_matrix};
pub use mmcs::{Mmcs, ProverData};

#[track_caller]
fn or_panic<T>(result: accfuse::Result<T>) -> T {
    result.unwrap_or_else(|error| panic!("accfuse: {error}"))
}
