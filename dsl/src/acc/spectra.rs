//! Transforms of real numbers, and over several axes. Both are made of [`Acc::fft`].

use std::f64::consts::TAU;

use accfuse_compiler::graph::Condition;

use crate::{Acc, Axis, Complex, ErrorKind, Exp, Fft, Float, IntoScalar, Scalar, cond, lit, tabulate};

/// A row of real numbers. One of even length is transformed as half as many complex numbers, and
/// one of odd length as it is.
struct RealRow(Scalar<usize>);

impl RealRow {
    fn is_even(&self) -> Exp<bool> {
        (self.0.get() & 1).eq(0)
    }

    /// The base-2 logarithm of the real numbers in each complex one.
    fn packing(&self) -> Exp<u32> {
        self.is_even().cast()
    }

    #[track_caller]
    fn packed_len(&self) -> Scalar<usize> {
        self.0.map(|len| len >> self.packing())
    }

    #[track_caller]
    fn spectrum_len(&self) -> Scalar<usize> {
        self.0.map(|len| ((len >> 1) + 1).min(len))
    }

    /// `-i · ω^k` for each frequency. Angles are taken from the nearer end, which makes both ends exact.
    #[track_caller]
    fn twiddles<T: Float>(&self) -> Acc<Complex<T>> {
        let twiddle = |k: Exp<usize>| {
            let mirrored = (self.0.get() >> 1) - k;
            let angle = k.min(mirrored).cast::<T>() / self.0.get().cast::<T>() * lit::<T>(TAU);
            Exp::<Complex<T>>::new(-angle.sin(), k.le(mirrored).select::<T>(-angle.cos(), angle.cos()))
        };
        tabulate(self.spectrum_len(), twiddle).compute()
    }
}

/// Parts the spectra of the even and of the odd samples, and joins them with a twiddle.
fn rejoin<T: Float>(
    own: Exp<Complex<T>>,
    mirrored: Exp<Complex<T>>,
    twiddle: Exp<Complex<T>>,
) -> Exp<Complex<T>> {
    (own + mirrored.conj() + twiddle * (own - mirrored.conj())).scale(lit::<T>(0.5))
}

impl<T: Float, D: Axis> Acc<T, D> {
    /// The first `n / 2 + 1` values of the [`fft`](Acc::fft) of each row of `n` real numbers. The
    /// others are their conjugates. An empty row stays empty.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let spectrum = Backend::auto()?.run(fill(4, 1.0f32).rfft())?.to_vec()?;
    /// assert_eq!(spectrum, [4.0, 0.0, 0.0].map(|re| Complex::new(re, 0.0)));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn rfft(&self) -> Acc<Complex<T>, D> {
        let real = RealRow(self.row_len());
        let (len, twiddles) = (real.packed_len(), real.twiddles::<T>());
        let packed = self.remake_rows("rfft", len.clone(), |j, row| {
            // Constant strides keep the loads contiguous. For an even length, both arms are within the row.
            let (re, im) = cond(real.is_even(), || (row(2 * j), row(2 * j + 1)), || (row(j), lit::<T>(0)));
            Exp::<Complex<T>>::new(re, im)
        });
        packed.fft().remake_rows("rfft", real.spectrum_len(), |k, row| {
            let cyclic = |k: Exp<usize>| row(k.lt(&len).select::<usize>(k, 0).min(len.get() - 1));
            let own = cyclic(k);
            real.is_even().choose(rejoin(own, cyclic(len.get() - k), twiddles.at(k)), own)
        })
    }
}

impl<T: Float, D: Axis> Acc<Complex<T>, D> {
    /// The inverse of [`rfft`](Acc::rfft), which gives rows of `len` real numbers. A row of another
    /// length than `rfft` makes of those is a `ShapeMismatch`. It ignores the imaginary parts that
    /// `rfft` leaves 0: that of the first value and, for an even `len`, that of the last.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let spectrum = Array::from(vec![Complex::new(3.0f32, 0.0), Complex::new(-1.0, 0.0)]).acc();
    /// assert_eq!(Backend::auto()?.run(spectrum.irfft(2))?.to_vec()?, [1.0, 2.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn irfft(&self, len: impl IntoScalar<usize>) -> Acc<T, D> {
        static MATCHES: Condition = Condition {
            kind: ErrorKind::ShapeMismatch,
            message: "the spectrum of {} real numbers has {} values, not {}",
        };
        let (len, given) = (len.into_scalar(), self.row_len());
        let wanted = RealRow(len.clone()).spectrum_len();
        let real =
            RealRow(len.require(&MATCHES, &wanted.zip_with(&given, Exp::eq), &[&len, &wanted, &given]));
        let (packed_len, twiddles) = (real.packed_len(), real.twiddles::<T>());
        let packed = self.remake_rows("irfft", packed_len.clone(), |k, row| {
            let last = given.get() - 1;
            let [own, mirrored] = [k, packed_len.get() - k].map(|place| {
                let value = row(place.min(last));
                Exp::<Complex<T>>::new(value.re(), k.eq(0).select::<T>(lit::<T>(0), value.im()))
            });
            let whole = k.le(last).choose(own, mirrored.conj());
            real.is_even().choose(rejoin(own, mirrored, twiddles.at(k.min(last)).conj()), whole)
        });
        packed.ifft().remake_rows("irfft", real.0.clone(), |j, row| {
            let pair = row(j >> real.packing());
            (real.is_even() & (j & 1).eq(1)).choose(pair.im(), pair.re())
        })
    }
}

impl<T: Fft, D: Axis<Smaller: Axis>> Acc<T, D> {
    /// The [`fft`](Self::fft) over the last two axes.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let spectrum = tabulate((2, 2), |(i, j)| (2 * i + j).cast::<BabyBear>()).fft2();
    /// let [six, two, four] = [6, 2, 4].map(BabyBear::new);
    /// assert_eq!(Backend::auto()?.run(spectrum)?.to_vec()?, [six, -two, -four, BabyBear::new(0)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fft2(&self) -> Self {
        self.fft().with_last(D::RANK - 2).fft().with_last(D::RANK - 2)
    }

    /// The inverse of [`fft2`](Self::fft2).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let spike = fill((2, 2), Complex::new(1.0f32, 0.0)).ifft2().map(|z| z.re());
    /// assert_eq!(Backend::auto()?.run(spike)?.to_vec()?, [1.0, 0.0, 0.0, 0.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn ifft2(&self) -> Self {
        self.ifft().with_last(D::RANK - 2).ifft().with_last(D::RANK - 2)
    }
}

impl<T: Fft, D: Axis<Smaller: Axis<Smaller: Axis>>> Acc<T, D> {
    /// The [`fft`](Self::fft) over the last three axes.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let spectrum = Backend::auto()?.run(fill((2, 4, 2), BabyBear::new(1)).fft3())?.to_vec()?;
    /// assert_eq!(spectrum[..2], [16, 0].map(BabyBear::new));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fft3(&self) -> Self {
        self.fft2().with_last(D::RANK - 3).fft().with_last(D::RANK - 3)
    }

    /// The inverse of [`fft3`](Self::fft3).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let spike = Backend::auto()?.run(fill((2, 4, 2), BabyBear::new(1)).ifft3())?.to_vec()?;
    /// assert_eq!(spike[..2], [1, 0].map(BabyBear::new));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn ifft3(&self) -> Self {
        self.ifft2().with_last(D::RANK - 3).ifft().with_last(D::RANK - 3)
    }
}
