//! Montgomery's batch inversion: the inverse of a product, times all its factors but one, is the inverse of that one.
//!
//! The elements are cut into tiles that fit the cache. SIMD lanes take the columns of a tile side by side in two
//! recurrences: up, for the product of the elements below each one, and then down, from the inverse of the
//! whole column's product.

use crate::{Acc, Axis, Exp, Field, constant, tabulate};

/// The columns of a tile.
const WIDTH: usize = 32;
/// The rows of a tile. Tall tiles take fewer inversions, but leave too few columns for a GPU or for many threads
/// unless the array has `LEAST_FOR_TALL` elements.
const SHORT: usize = 32;
const TALL: usize = 256;
const LEAST_FOR_TALL: usize = 1 << 21;
/// Up to this size, an element is so cheap to invert that each column inverts its own product. A tile then depends on
/// no other, and the array is read and written once.
const MOST_INVERTED_BYTES: usize = 16;

impl<F: Field, D: Axis> Acc<F, D> {
    /// The [inverse](crate::Exp::inv) of each element, for a few products each, which is far cheaper than
    /// inverting each. Zeros stay zero.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = sequence::<u64>(4).map(|k| k.cast::<Goldilocks>());
    /// let products = Backend::auto()?.run(x.batch_inv() * &x)?;
    /// assert_eq!(products.to_vec()?, [0, 1, 1, 1].map(Goldilocks::new));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn batch_inv(&self) -> Self {
        let (len, factor) = (self.len(), |x: Exp<F>| x.eq(F::ZERO).select::<F>(constant(F::ONE), x));
        let height = len.map(|len| {
            len.ge(LEAST_FOR_TALL).select::<usize>(TALL, SHORT).min((len + (WIDTH - 1)) / WIDTH).max(1)
        });
        let (tile_len, mirrored) = (&height * WIDTH, |i: Exp<usize>| height.get() - 1 - i);
        let count = (&len + (&tile_len - 1)) / &tile_len;
        let (shape, padding) = ((&count, &height, WIDTH), &count * &tile_len - &len);
        let tiles = self.flatten().compute().pad(0, padding, F::ONE).reshape(shape);

        let upward = tabulate(shape, |(tile, i, j)| tiles.at((tile, mirrored(i), j)));
        let products =
            upward.along(1, |column| column.scan_in_order(F::ONE, |below, x| (below * factor(x), below)));
        let below = |(tile, i, j)| products.at((tile, mirrored(i), j));
        let totals = tabulate((&count, WIDTH), |(tile, j)| {
            below((tile, constant(0), j)) * factor(tiles.at((tile, 0, j)))
        });
        let starts = match size_of::<F>() <= MOST_INVERTED_BYTES {
            true => totals.map(Exp::inv),
            false => inverted(&totals.flatten()).reshape_like(&totals),
        };
        // A start comes in with the first row, since a first state that is read from an array would keep the
        // recurrence from running tile by tile with the kernels before it.
        let steps = tiles.imap(|(tile, i, j), x| (x, below((tile, i, j)), i.eq(0), starts.at((tile, j))));
        let inverses = steps.along(1, |column| {
            column.scan_in_order(F::ONE, |inverse, (x, below, is_first, start)| {
                let inverse = is_first.select::<F>(start, inverse);
                (inverse * factor(x), x.eq(F::ZERO).select::<F>(x, inverse * below))
            })
        });
        inverses.flatten().take(&len).named("batch_inv").reshape_like(self)
    }
}

/// The inverses of some elements, none of which is 0.
#[track_caller]
fn inverted<F: Field>(factors: &Acc<F>) -> Acc<F> {
    let (len, before) = (factors.len(), factors.assume_associative().scanl(constant(F::ONE), |a, b| a * b));
    let whole = tabulate((), |()| before.at(&len).inv());
    let after = factors.reverse().assume_associative().scanl(&whole, |a, b| a * b);
    tabulate(&len, |j| before.at(j) * after.at(len.get() - 1 - j))
}
