//! The suites. A new one is a module here and a line in [`ALL`].

pub mod fusion;
pub mod tabulate;

use accfuse::{Array, Elem};
use rand::distr::{Distribution, StandardUniform};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::Suite;

/// Every suite, in the scoreboard's order.
pub const ALL: &[Suite] = &[tabulate::SUITE, fusion::SUITE];

/// The same random elements for the same seed: any integer, or floats from 0 to 1.
pub fn random<T: Elem>(len: usize, seed: u64) -> Array<T>
where
    StandardUniform: Distribution<T>,
{
    let mut rng = SmallRng::seed_from_u64(seed);
    (0..len).map(|_| rng.random()).collect()
}

/// The elements of an input, so that the peer reads the very memory that we do.
fn host<T: accfuse::Prim>(input: &Array<T>) -> &[T] {
    input.as_slice().expect("an input is made on the host")
}

#[cfg(test)]
mod tests {
    use accfuse::Backend;

    use crate::backends::most_elements;

    #[test]
    fn the_small_rows_of_every_suite_agree_with_their_peers() {
        let backend = Backend::interpreter();
        for suite in super::ALL {
            let mut rows = (suite.rows)();
            rows.retain(|row| row.elements <= most_elements(&backend));
            assert!(!rows.is_empty(), "{} has no small row", suite.name);
            for row in rows {
                if let Err(error) = row.prepare(&backend) {
                    panic!("{}/{}: {error}", row.group, row.case);
                }
            }
        }
    }
}
