//! Montgomery's batch inversion, as two scans.

use crate::{Acc, Axis, Field, constant, tabulate};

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
        let (elements, len) = (self.flatten(), self.len());
        let factors = elements.map(|x| x.eq(F::ZERO).select::<F>(constant(F::ONE), x));
        let before = factors.assume_associative().scanl(constant(F::ONE), |a, b| a * b);
        // The inverse of the whole product, times all the factors but one, is the inverse of that one.
        let whole = tabulate((), |()| before.at(&len).inv());
        let after = factors.reverse().assume_associative().scanl(&whole, |a, b| a * b);
        let inverses = elements
            .map_by_column(|x, j| x.eq(F::ZERO).select::<F>(x, before.at(j) * after.at(len.get() - 1 - j)));
        inverses.named("batch_inv").reshape_like(self)
    }
}
