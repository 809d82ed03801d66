//! The suites. A new one is a module here and a line in [`ALL`].

pub mod applications;
pub mod bfly4;
pub mod bignum;
pub mod collective;
pub mod compute;
pub mod fft;
pub mod field;
pub mod fusion;
pub mod gradients;
pub mod prover;
pub mod sweep;
pub mod tabulate;

use accfuse::{Array, Dim, Prim};

use crate::Suite;
pub use crate::programs::random;

/// Every suite, in the scoreboard's order.
pub const ALL: &[Suite] = &[
    tabulate::SUITE,
    bignum::SUITE,
    field::SUITE,
    fft::SUITE,
    bfly4::SUITE,
    fusion::SUITE,
    compute::SUITE,
    collective::SUITE,
    sweep::SUITE,
    applications::SUITE,
    prover::SUITE,
    gradients::SUITE,
];

/// The elements of an input, so that the peer reads the very memory that we do.
fn host<T: Prim, D: Dim>(input: &Array<T, D>) -> &[T] {
    input.as_slice().expect("an input is made on the host")
}

#[cfg(test)]
mod tests {
    use accfuse::Backend;

    use crate::backends::most_elements;

    /// More than one of a peer's chunks at 128 bits, with a tail.
    const SMALL: usize = 4099;

    #[test]
    fn the_rows_of_every_suite_agree_with_their_peers() {
        let most = most_elements(&Backend::interpreter());
        for backend in [Backend::interpreter(), Backend::cpu().unwrap()] {
            for row in super::ALL.iter().flat_map(|suite| (suite.rows)()) {
                let len = if row.elements <= most { row.elements } else { SMALL };
                if let Err(error) = row.prepare_for(&backend, len) {
                    panic!("{}/{} on {}: {error}", row.group, row.case, backend.name());
                }
            }
        }
    }
}
