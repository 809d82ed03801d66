//! Montgomery's batch inversion: the inverse of a product, times all its factors but one, is the inverse of that one.
//!
//! The elements are cut into short columns. Two recurrences run along each, with SIMD lanes across the
//! columns. Between them, two scans invert the products of the columns with one inversion.

use crate::{Acc, Axis, Exp, Field, constant, tabulate};

/// The elements in a column.
const HEIGHT: usize = 32;

impl<F: Field, D: Axis> Acc<F, D> {
    /// The [inverse](crate::Exp::inv) of each element, for a few products each and one inversion in
    /// all. Zeros stay zero.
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
        let width = (&len + (HEIGHT - 1)) / HEIGHT;
        let padded = self.flatten().compute().pad(0, &width * HEIGHT - &len, F::ONE);
        let columns = padded.reshape((HEIGHT, width)).transpose();
        let (products, after) =
            columns.reverse().scan_with_state(F::ONE, |after, x| (after * factor(x), after));
        let inverses =
            columns.zip(&after.reverse()).scan_in_order(inverted(&products), |inverse, (x, after)| {
                (inverse * factor(x), x.eq(F::ZERO).select::<F>(x, inverse * after))
            });
        inverses.transpose().flatten().take(&len).named("batch_inv").reshape_like(self)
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
