//! The discrete cosine transform, by Makhoul's method: a real FFT of the even elements followed by the odd
//! ones in reverse, and then a twiddle factor for each value.

use std::f64::consts::FRAC_PI_2;

use super::spectra::spectrum_len;
use crate::{Acc, Axis, Complex, Exp, Float, Scalar, lit, tabulate};

/// The cosine and the sine of `πk / 2n`, for each `k` below `n`.
#[track_caller]
fn twiddles<T: Float>(len: &Scalar<usize>) -> Acc<(T, T)> {
    let angle = |k: Exp<usize>| lit::<T>(FRAC_PI_2) * (k.cast::<T>() / len.get().cast::<T>());
    // The cosine as a sine keeps its accuracy where it is small.
    tabulate(len, |k| (angle(len.get() - k).sin(), angle(k).sin())).table()
}

impl<T: Float, D: Axis> Acc<T, D> {
    /// The cosine transform of type II of each row, as SciPy's `dct` scales it:
    /// `y[k] = 2 Σ x[j] cos(πk(2j + 1) / 2n)`. [`along`](Self::along) transforms another axis.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let spectrum = Backend::auto()?.run(fill(4, 1.0f32).dct())?.to_vec()?;
    /// assert!((spectrum[0] - 8.0).abs() < 1e-5 && spectrum[1..].iter().all(|y| y.abs() < 1e-5));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn dct(&self) -> Self {
        let (len, two) = (self.row_len(), lit::<T::Working>(2));
        let (twiddles, last) = (twiddles::<T::Working>(&len), || len.get() - 1);
        let shuffled = self.remake_rows("dct", len.clone(), |j, row| {
            row((2 * j).le(last()).choose(2 * j, 2 * (last() - j) + 1).min(last())).working()
        });
        shuffled.rfft().remake_rows("dct", len.clone(), |k, spectrum| {
            // The second half of the spectrum is the conjugate of the first.
            let (is_first, (cos, sin)) = ((2 * k).le(&len), twiddles.at(k));
            let z = spectrum(is_first.choose(k, len.get() - k).min(len.get() >> 1));
            (two * (cos * z.re() + is_first.choose(sin, -sin) * z.im())).narrowed::<T>()
        })
    }

    /// The inverse of [`dct`](Self::dct), which is the transform of type III divided by `2n`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Backend::auto()?.run(Array::from(vec![1.0f32, 5.0, 2.0]).acc().dct().idct())?.to_vec()?;
    /// assert!(x.iter().zip([1.0, 5.0, 2.0]).all(|(x, original)| (x - original).abs() < 1e-5));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn idct(&self) -> Self {
        let (len, half) = (self.row_len(), lit::<T::Working>(0.5));
        let (twiddles, last) = (twiddles::<T::Working>(&len), || len.get() - 1);
        let spectrum = self.remake_rows("idct", spectrum_len(&len), |k, row| {
            let (a, (cos, sin)) = (row(k).working(), twiddles.at(k));
            let b = k.eq(0).choose(lit(0), row((len.get() - k).min(last())).working());
            Exp::<Complex<T::Working>>::new(half * (a * cos + b * sin), half * (a * sin - b * cos))
        });
        spectrum.irfft(&len).remake_rows("idct", len.clone(), |j, shuffled| {
            shuffled((j & 1).eq(0).choose(j >> 1, last() - (j >> 1)).min(last())).narrowed::<T>()
        })
    }
}
