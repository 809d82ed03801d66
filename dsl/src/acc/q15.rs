//! Radix-4 transforms in 16-bit fixed point.

use super::lazy::Operation;
use crate::{Acc, Axis, Complex, IntoScalar};

impl<D: Axis> Acc<Complex<i16>, D> {
    /// One pass of radix-4 butterflies, with the bits of XNNPACK's `cs16_bfly4` and of KISS FFT.
    ///
    /// Each row is blocks of `4 * samples` values, or it is `InvalidSize`. Butterfly `j` of a block
    /// takes the values `j + q * samples` for `q` from 0 to 3, scales them by 8191/32768, and turns
    /// the last three by `twiddles[q * j * stride]`. A table that is too short for that is `OutOfBounds`.
    ///
    /// The code for a number of samples is compiled by the first call that needs it.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (x, twiddles) = (fill(4, Complex::new(4096i16, 0)), fill(1, Complex::new(32767i16, 0)));
    /// let y = Backend::auto()?.run(x.bfly4(1, 1, &twiddles).map(|z| z.re()))?;
    /// assert_eq!(y.to_vec()?, [4096, 0, 0, 0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn bfly4(
        &self,
        samples: impl IntoScalar<usize>,
        stride: impl IntoScalar<usize>,
        twiddles: &Acc<Complex<i16>>,
    ) -> Self {
        // A table is read from memory, which a reshaped scalar is not in.
        let table = match twiddles.lazy.operation {
            Operation::Parameter { .. } | Operation::Data { .. } => twiddles.compute(),
            _ => twiddles.map(|twiddle| twiddle).compute(),
        };
        let inputs = [self.lazy.clone(), table.lazy, samples.into_scalar().lazy, stride.into_scalar().lazy];
        Acc::new("bfly4", Operation::Radix4, inputs)
    }

    /// The Fourier transform of each row, divided by its length, with the bits of KISS FFT in 16-bit
    /// fixed point. A length that is neither 0 nor a power of 4 is `InvalidSize`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let spike = tabulate(16, |j| j.eq(0).select(Complex::new(16000i16, 0), Complex::new(0, 0)));
    /// assert_eq!(Backend::auto()?.run(spike.fft_q15())?.to_vec()?, [Complex::new(1000, 0); 16]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fft_q15(&self) -> Self {
        self.derive("fft_q15", Operation::Radix4)
    }
}
