//! Fourier transforms over fields and complex numbers.
//!
//! Cosets and extensions are library code over the one graph node. The offset of a coset is a run-time
//! value, so small kernels make its table of powers, which a program keeps until their operands change.

use accfuse_compiler::ir::Op;
use accfuse_compiler::transform::{Domain, Transform};
use num_bigint::BigUint;

use super::lazy::Operation;
use super::rows::Condition;
use crate::elem::Machine;
use crate::exp::trace::apply;
use crate::{Acc, Axis, Dim2, ErrorKind, Exp, Fft, Field, IntoScalar, Scalar, constant, tabulate};

/// The conventions of a transform over a field, for matching another library.
///
/// ```
/// # use accfuse::{FftOptions, prelude::*};
/// // As in RISC Zero.
/// let options = FftOptions::new().root(BabyBear::new(137)).coset(BabyBear::new(3)).bit_reversed_coefficients();
/// let x = Array::from([0, 0, 1, 0].map(BabyBear::new).to_vec()).acc();
/// assert_eq!(Backend::auto()?.run(x.fft_with(&options))?.to_vec()?[0], BabyBear::new(3));
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct FftOptions<F> {
    root: Option<F>,
    offset: Option<Scalar<F>>,
    /// For the coefficients, and for the values.
    is_reversed: [bool; 2],
}

impl<F: Field<Base = F>> Default for FftOptions<F> {
    fn default() -> Self {
        Self::new()
    }
}

impl<F: Field<Base = F>> FftOptions<F> {
    /// Those of [`Acc::fft`]: the root that follows from the field's generator, no offset, and natural order.
    pub fn new() -> Self {
        Self { root: None, offset: None, is_reversed: [false; 2] }
    }

    /// Takes the root for each length from this one, by squaring it until its order is that length.
    /// An order that is no power of two is `InvalidProgram`, and one below the length `InvalidSize`.
    pub fn root(self, root: F) -> Self {
        Self { root: Some(root), ..self }
    }

    /// Evaluates on the coset `offset · ω^k`. An offset of 0 is `InvalidProgram`.
    #[track_caller]
    pub fn coset(self, offset: impl IntoScalar<F>) -> Self {
        Self { offset: Some(offset.into_scalar()), ..self }
    }

    /// Keeps the coefficients in bit-reversed order. They are what a forward transform takes and an inverse
    /// gives.
    pub fn bit_reversed_coefficients(self) -> Self {
        Self { is_reversed: [true, self.is_reversed[1]], ..self }
    }

    /// Keeps the values in bit-reversed order. They are what a forward transform gives and an inverse takes.
    pub fn bit_reversed_values(self) -> Self {
        Self { is_reversed: [self.is_reversed[0], true], ..self }
    }
}

impl<T: Fft, D: Axis> Acc<T, D> {
    /// The discrete Fourier transform of each row: `y[k] = Σ x[j] · ω^(jk)`.
    ///
    /// For complex numbers, `ω` is `exp(-2πi / n)` and a row may have any length `n`. For a field, `ω`
    /// is its root of unity of order `n`, and a length that has none is `InvalidSize`.
    ///
    /// The code for a length is compiled by the first call that needs it.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let ramp = tabulate(8, |j| j.cast::<BabyBear>());
    /// assert_eq!(Backend::auto()?.run(ramp.fft())?.to_vec()?[1], BabyBear::new(1976151680));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fft(&self) -> Self {
        self.transform(false, None, [false; 2])
    }

    /// The inverse of [`fft`](Self::fft). It divides by the length.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let flat = fill(4, Complex::new(1.0f32, 0.0));
    /// assert_eq!(Backend::auto()?.run(flat.ifft().map(|z| z.re()))?.to_vec()?, [1.0, 0.0, 0.0, 0.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn ifft(&self) -> Self {
        self.transform(true, None, [false; 2])
    }

    #[track_caller]
    fn transform(&self, is_inverse: bool, root: Option<BigUint>, is_reversed: [bool; 2]) -> Self {
        Self::transform_widened(&self.widened(), is_inverse, root, is_reversed).narrowed()
    }

    /// The transform over the last `count` axes. An `f16` is rounded once, after all of them.
    #[track_caller]
    pub(super) fn transform_axes(&self, count: usize, is_inverse: bool) -> Self {
        let mut wide = Self::transform_widened(&self.widened(), is_inverse, None, [false; 2]);
        for axis in (D::RANK - count..D::RANK - 1).rev() {
            // The transpose is stored first. Its own kernel works in tiles, while a fused one would load each
            // term from another row.
            let transposed = wide.with_last(axis).compute();
            wide = Self::transform_widened(&transposed, is_inverse, None, [false; 2]).with_last(axis);
        }
        wide.narrowed()
    }

    #[track_caller]
    fn transform_widened(
        wide: &Acc<T::Accumulator, D>,
        is_inverse: bool,
        root: Option<BigUint>,
        is_reversed: [bool; 2],
    ) -> Acc<T::Accumulator, D> {
        let (name, caller) = (if is_inverse { "ifft" } else { "fft" }, std::panic::Location::caller());
        let domain = T::check_parameters().map_err(|error| error.0).and_then(|()| match T::PRIME {
            Some(prime) => Domain::field(prime, root),
            None => Ok(Domain::Complex),
        });
        let operation = match domain {
            Ok(domain) => {
                Operation::Transform(Transform { domain, is_inverse, is_reversed, is_down_columns: false })
            }
            Err(error) => return wide.derive(name, Operation::Invalid(error.at(caller))),
        };
        if T::MACHINE_TYPE == T::Coefficient::MACHINE_TYPE {
            return wide.derive(name, operation);
        }
        // Each coefficient of an extension is a row of its own over the base field.
        let (rows, degree) = (wide.clone().narrowed::<T>().rows(), usize::from(T::MACHINE_TYPE.part_count()));
        let (height, len) = rows.extents();
        let apart = tabulate((&height * degree, &len), |(row, j)| {
            let whole = rows.at((row / degree, j));
            let part = |k: usize| whole.part::<T::Coefficient>(k, caller);
            (1..degree)
                .fold(part(0), |other, k| (row % degree).eq(k).select::<T::Coefficient>(part(k), other))
        });
        let transformed: Acc<T::Coefficient, Dim2> = apart.derive(name, operation);
        let together = tabulate((height, len), |(row, j)| {
            let parts: Vec<_> = (0..degree).map(|k| transformed.at((row * degree + k, j)).term()).collect();
            Exp::<T>::from_term(apply(Op::Compose, T::MACHINE_TYPE, &parts, caller))
        });
        together.reshape_like(wide).widened()
    }
}

static NON_ZERO_OFFSET: Condition =
    Condition { kind: ErrorKind::InvalidProgram, message: "the offset of a coset must not be zero" };

impl<F: Field, D: Axis> Acc<F, D> {
    /// The values of each row, as a polynomial, on a coset: `y[k] = Σ x[j] · (offset · ω^k)^j`.
    /// An offset of 0 is `InvalidProgram`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let line = Array::from([1, 2].map(Goldilocks::new).to_vec()).acc();
    /// let values = Backend::auto()?.run(line.coset_fft(Goldilocks::new(7)))?.to_vec()?;
    /// assert_eq!(values, [Goldilocks::new(15), -Goldilocks::new(13)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn coset_fft(&self, offset: impl IntoScalar<F::Base>) -> Self {
        self.fft_with(&FftOptions::new().coset(offset))
    }

    /// The inverse of [`coset_fft`](Self::coset_fft).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let values = Array::from(vec![Goldilocks::new(15), -Goldilocks::new(13)]).acc();
    /// let line = Backend::auto()?.run(values.coset_ifft(Goldilocks::new(7)))?.to_vec()?;
    /// assert_eq!(line, [1, 2].map(Goldilocks::new));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn coset_ifft(&self, offset: impl IntoScalar<F::Base>) -> Self {
        self.ifft_with(&FftOptions::new().coset(offset))
    }

    /// [`fft`](Self::fft) with another root, offset or order. No order takes a pass of its own.
    ///
    /// ```
    /// # use accfuse::{FftOptions, prelude::*};
    /// let winterfell = FftOptions::new().root(Goldilocks::new(7277203076849721926));
    /// let values = Backend::auto()?.run(tabulate(8, |j| j.cast::<Goldilocks>()).fft_with(&winterfell))?;
    /// assert_eq!(values.to_vec()?[1], Goldilocks::new(18445613771394122749));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fft_with(&self, options: &FftOptions<F::Base>) -> Self {
        let coefficients = match &options.offset {
            Some(offset) => self.times_powers(offset, |offset| offset, options.is_reversed[0]),
            None => self.clone(),
        };
        coefficients.transform(false, options.root.map(F::canonical), options.is_reversed)
    }

    /// The inverse of [`fft_with`](Self::fft_with) with the same options.
    ///
    /// ```
    /// # use accfuse::{FftOptions, prelude::*};
    /// let (x, options) = (tabulate(8, |j| j.cast::<BabyBear>()), FftOptions::new().bit_reversed_values());
    /// let (there_and_back, x) = Backend::auto()?.run((x.fft_with(&options).ifft_with(&options), x))?;
    /// assert_eq!(there_and_back.to_vec()?, x.to_vec()?);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn ifft_with(&self, options: &FftOptions<F::Base>) -> Self {
        let [coefficients, values] = options.is_reversed;
        let scaled = self.transform(true, options.root.map(F::canonical), [values, coefficients]);
        match &options.offset {
            Some(offset) => scaled.times_powers(offset, Exp::inv, coefficients),
            None => scaled,
        }
    }

    /// From the values of each row's polynomial at the powers of `ω`, its values at `blowup` times as
    /// many points, on the coset of `offset`. A `blowup` that is no power of two is `InvalidSize`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// // The polynomial 1 + 2x, at 1 and -1.
    /// let trace = Array::from(vec![BabyBear::new(3), -BabyBear::new(1)]).acc();
    /// let extended = Backend::auto()?.run(trace.low_degree_extension(4, BabyBear::new(31)))?.to_vec()?;
    /// assert_eq!((extended.len(), extended[0]), (8, BabyBear::new(63)));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn low_degree_extension(
        &self,
        blowup: impl IntoScalar<usize>,
        offset: impl IntoScalar<F::Base>,
    ) -> Self {
        static BLOWUP: Condition = Condition {
            kind: ErrorKind::InvalidSize,
            message: "a blowup of {} is no power of two, or makes a row of {} too long",
        };
        let (blowup, len) = (blowup.into_scalar(), self.row_len());
        let fits = blowup.zip_with(&len, |blowup, len| {
            blowup.count_ones().eq(1) & blowup.trailing_zeros().lt(len.leading_zeros())
        });
        let scaled = self.ifft().require(&BLOWUP, &fits, &[&blowup, &len]).times_powers(
            &offset.into_scalar(),
            |offset| offset,
            false,
        );
        let padded = scaled.remake_rows("pad", &len * blowup, |j, row| {
            j.lt(&len).select::<F>(row(j.min(len.get() - 1)), constant(F::ZERO))
        });
        padded.fft()
    }

    /// Each element times `base(offset)` to the power of its place in its row.
    #[track_caller]
    fn times_powers(
        &self,
        offset: &Scalar<F::Base>,
        base: impl FnOnce(Exp<F::Base>) -> Exp<F::Base>,
        is_reversed: bool,
    ) -> Self {
        // An array with no rows needs no table, however long they would be.
        let len = self.row_len().zip_with(&self.len(), |len, count| len.min(count));
        let is_non_zero = offset.map(|offset| offset.ne(F::Base::ZERO));
        let base = offset.require(&NON_ZERO_OFFSET, &is_non_zero, &[]).map(base).table();
        // A power is the product of two from short tables, which are the two halves of one array.
        let side = len.map(|len| constant(1usize) << ((constant(64u32) - (len | 1).leading_zeros()) / 2));
        let count = len.zip_with(&side, |len, side| (len + side - 1) / side);
        let factors = tabulate(&side + &count, |k| {
            base.get().pow(k.lt(&side).select::<usize>(k, (k - &side) * &side).cast::<u64>())
        })
        .table();
        let powers = tabulate((count, &side), |(high, low)| factors.at(high + &side) * factors.at(low))
            .table()
            .flatten();
        self.map_by_column(|x, j| {
            let reversed = || (j.reverse_bits() >> (len.get().leading_zeros() + 1)).min(len.get() - 1);
            x.scale(powers.at(if is_reversed { reversed() } else { j }))
        })
        .named("coset")
    }
}
