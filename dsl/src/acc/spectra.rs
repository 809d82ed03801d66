//! Transforms of real numbers, and over several axes.

use accfuse_compiler::transform::{Domain, Transform};

use super::lazy::Operation;
use super::rows::Condition;
use crate::elem::Machine;
use crate::{Acc, Axis, Complex, ErrorKind, Exp, Fft, Float, IntoScalar, Num, Scalar};

/// The number of values that determine the spectrum of `len` real numbers.
#[track_caller]
pub(super) fn spectrum_len(len: &Scalar<usize>) -> Scalar<usize> {
    len.map(|len| ((len >> 1) + 1).min(len))
}

/// A transform between real numbers of type `F` and their spectra, which gives rows of `len` elements.
#[track_caller]
fn real_transform<F: Float, T: Num, R: Num, D: Axis>(
    rows: &Acc<T, D>,
    is_inverse: bool,
    len: Scalar<usize>,
) -> Acc<R, D> {
    let transform = Transform {
        domain: Domain::Real(F::Working::MACHINE_TYPE),
        is_inverse,
        is_reversed: [false; 2],
        is_down_columns: false,
    };
    let (name, inputs) = (if is_inverse { "irfft" } else { "rfft" }, [rows.widened().lazy, len.lazy]);
    Acc::<R::Accumulator, D>::new(name, Operation::Transform(transform), inputs).narrowed()
}

impl<T: Float, D: Axis> Acc<T, D> {
    /// The first `n / 2 + 1` values of the [`fft`](Acc::fft) of each row of `n` real numbers. The
    /// others are their conjugates. An empty row stays empty. An even `n` takes half the work of `fft`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let spectrum = Backend::auto()?.run(fill(4, 1.0f32).rfft())?.to_vec()?;
    /// assert_eq!(spectrum, [4.0, 0.0, 0.0].map(|re| Complex::new(re, 0.0)));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn rfft(&self) -> Acc<Complex<T>, D> {
        real_transform::<T, _, Complex<T>, D>(self, false, spectrum_len(&self.row_len()))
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
        let wanted = spectrum_len(&len);
        let len = len.require(&MATCHES, &wanted.zip_with(&given, Exp::eq), &[&len, &wanted, &given]);
        real_transform::<T, _, T, D>(self, true, len)
    }
}

impl<T: Float, D: Axis<Smaller: Axis>> Acc<T, D> {
    /// The [`fft2`](Acc::fft2) of real numbers, with the first `n / 2 + 1` values of each row as in
    /// [`rfft`](Self::rfft).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let spectrum = Backend::auto()?.run(fill((2, 4), 1.0f32).rfft2())?;
    /// assert_eq!((spectrum.shape(), spectrum.to_vec()?[0]), ((2, 3), Complex::new(8.0, 0.0)));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn rfft2(&self) -> Acc<Complex<T>, D> {
        let spectrum = self.map(Exp::working).rfft().with_last(D::RANK - 2).fft().with_last(D::RANK - 2);
        spectrum.narrowed()
    }
}

impl<T: Float, D: Axis<Smaller: Axis>> Acc<Complex<T>, D> {
    /// The inverse of [`rfft2`](Acc::rfft2), which gives rows of `len` real numbers. It fails as
    /// [`irfft`](Self::irfft) does.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let image = Array::from_shape_vec((2, 2), vec![1.0f32, 2.0, 3.0, 4.0])?.acc();
    /// assert_eq!(Backend::auto()?.run(image.rfft2().irfft2(2))?.to_vec()?, [1.0, 2.0, 3.0, 4.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn irfft2(&self, len: impl IntoScalar<usize>) -> Acc<T, D> {
        self.widened().with_last(D::RANK - 2).ifft().with_last(D::RANK - 2).irfft(len).map(Exp::narrowed::<T>)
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
        self.transform_axes(2, false)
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
        self.transform_axes(2, true)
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
        self.transform_axes(3, false)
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
        self.transform_axes(3, true)
    }
}
