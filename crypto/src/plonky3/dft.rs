//! Transforms down the columns of a matrix.

use accfuse::prelude::*;
use accfuse::{FftOptions, Field, Result};
use p3_dft::TwoAdicSubgroupDft;
use p3_field::TwoAdicField;
use p3_matrix::bitrev::{BitReversedMatrixView, BitReversibleMatrix};
use p3_matrix::dense::RowMajorMatrix;

use super::{Plonky3Field, from_matrix, or_panic, to_matrix};
use crate::Matrix;

/// Takes a matrix, the offset of a coset, and the ratio of its size to the height of the matrix.
type OntoCoset<F> = Compiled<(Matrix<F>, Scalar<F>, Scalar<usize>), Matrix<F>>;

/// Plonky3's `TwoAdicSubgroupDft` on a backend. Like `Radix2DitParallel`, it stores its values in bit-reversed order,
/// which FRI commits to. The default is on [`Backend::auto`].
#[derive(Debug, Clone)]
pub struct Dft<F: Plonky3Field> {
    evaluate: OntoCoset<F::Elem>,
    extend: OntoCoset<F::Elem>,
    interpolate: Compiled<Matrix<F::Elem>, Matrix<F::Elem>>,
}

/// Applies a transform of rows to the columns. On a CPU the compiler cancels both transposes.
fn down_columns<F: Field>(matrix: Matrix<F>, f: impl FnOnce(Matrix<F>) -> Matrix<F>) -> Matrix<F> {
    f(matrix.transpose()).transpose()
}

fn on_coset<F: Field<Base = F>>(
    coefficients: Matrix<F>,
    offset: Scalar<F>,
    blowup: Scalar<usize>,
) -> Matrix<F> {
    let padded = coefficients.pad(0, coefficients.extents().1 * (blowup - 1), F::ZERO);
    padded.fft_with(&FftOptions::new().coset(offset).bit_reversed_values())
}

impl<F: Plonky3Field> Dft<F> {
    /// Compiles the transforms for `backend`.
    ///
    /// # Errors
    /// Those of [`Backend::run1`].
    pub fn new(backend: &Backend) -> Result<Self> {
        Ok(Self {
            evaluate: backend.run1(|(x, offset, blowup)| down_columns(x, |x| on_coset(x, offset, blowup)))?,
            extend: backend
                .run1(|(x, offset, blowup)| down_columns(x, |x| on_coset(x.ifft(), offset, blowup)))?,
            interpolate: backend.run1(|x| down_columns(x, |x| x.ifft()))?,
        })
    }

    fn values(
        program: &OntoCoset<F::Elem>,
        matrix: RowMajorMatrix<F>,
        offset: F,
        blowup: usize,
    ) -> BitReversedMatrixView<RowMajorMatrix<F>> {
        let values = from_matrix(matrix).and_then(|matrix| program.call((matrix, offset.to_elem(), blowup)));
        or_panic(values.and_then(|values| to_matrix::<F>(&values))).bit_reverse_rows()
    }
}

impl<F: Plonky3Field> Default for Dft<F> {
    fn default() -> Self {
        or_panic(Backend::auto().and_then(|backend| Self::new(&backend)))
    }
}

impl<F: Plonky3Field + TwoAdicField> TwoAdicSubgroupDft<F> for Dft<F> {
    type Evaluations = BitReversedMatrixView<RowMajorMatrix<F>>;

    fn dft_batch(&self, matrix: RowMajorMatrix<F>) -> Self::Evaluations {
        self.coset_dft_batch(matrix, F::ONE)
    }

    fn coset_dft_batch(&self, matrix: RowMajorMatrix<F>, shift: F) -> Self::Evaluations {
        Self::values(&self.evaluate, matrix, shift, 1)
    }

    fn idft_batch(&self, matrix: RowMajorMatrix<F>) -> RowMajorMatrix<F> {
        or_panic(from_matrix(matrix).and_then(|matrix| to_matrix(&self.interpolate.call(matrix)?)))
    }

    fn coset_lde_batch(&self, matrix: RowMajorMatrix<F>, added_bits: usize, shift: F) -> Self::Evaluations {
        let blowup = u32::try_from(added_bits).ok().and_then(|bits| 1usize.checked_shl(bits));
        Self::values(
            &self.extend,
            matrix,
            shift,
            blowup.expect("accfuse: an extension by so many bits is too long"),
        )
    }
}
