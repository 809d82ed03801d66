//! Our `Mmcs` and `Dft` against Plonky3's, on shapes that one proof does not have.

use accfuse::Backend;
use accfuse_benches::suites::prover::stark::stock_mmcs;
use accfuse_crypto::Poseidon2;
use accfuse_crypto::plonky3::{Dft, Mmcs};
use p3_baby_bear::BabyBear;
use p3_commit::Mmcs as _;
use p3_dft::{NaiveDft, TwoAdicSubgroupDft};
use p3_field::{Field, PrimeCharacteristicRing};
use p3_matrix::Matrix;
use p3_matrix::dense::RowMajorMatrix;

fn matrix((height, width): (usize, usize)) -> RowMajorMatrix<BabyBear> {
    RowMajorMatrix::new((0..height * width).map(|k| BabyBear::from_usize(k + height).cube()).collect(), width)
}

#[test]
fn matrices_of_mixed_heights_have_the_same_tree() {
    let stock = stock_mmcs();
    let ours = Mmcs::<BabyBear, _, 8>::new(&Backend::cpu().unwrap(), &Poseidon2::baby_bear(), stock.clone())
        .unwrap();
    let shapes: [&[_]; 4] =
        [&[(1, 3)], &[(8, 2), (64, 9), (1, 1), (64, 4)], &[(21, 5), (11, 3), (3, 17)], &[(4096, 300)]];
    for shapes in shapes {
        let matrices = Vec::from_iter(shapes.iter().copied().map(matrix));
        let ((root, tree), (expected, stock_tree)) = (ours.commit(matrices.clone()), stock.commit(matrices));
        assert_eq!(root, expected, "{shapes:?}");
        for index in [0, shapes.iter().map(|shape| shape.0).max().unwrap() - 1] {
            assert_eq!(ours.open_batch(index, &tree).unpack(), stock.open_batch(index, &stock_tree).unpack());
        }
    }
}

#[test]
fn any_width_is_transformed() {
    let (ours, shift) = (Dft::<BabyBear>::new(&Backend::cpu().unwrap()).unwrap(), BabyBear::GENERATOR);
    for x in [(1, 3), (16, 1), (32, 7), (64, 70)].map(matrix) {
        assert_eq!(ours.dft_batch(x.clone()).to_row_major_matrix(), NaiveDft.dft_batch(x.clone()));
        assert_eq!(ours.idft_batch(x.clone()), NaiveDft.idft_batch(x.clone()));
        assert_eq!(
            ours.coset_lde_batch(x.clone(), 2, shift).to_row_major_matrix(),
            NaiveDft.coset_lde_batch(x, 2, shift)
        );
    }
}
