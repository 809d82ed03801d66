//! Merkle trees, against SHA-256 on the host.

use accfuse::{ErrorKind, View};
use accfuse_crypto::{Merkle, Sha256};
use accfuse_tests::{Subject, assert_same, conform, noise};
use sha2::Digest;

conform!(long on [gpu_tiny]: every_layer_is_kept_and_only_true_openings_pass);

fn digests(bytes: &[u8], len: usize) -> Vec<u8> {
    bytes.chunks(len).flat_map(sha2::Sha256::digest).collect()
}

fn every_layer_is_kept_and_only_true_openings_pass(t: &Subject) {
    let merkle = Merkle::new(&t.backend, &Sha256).unwrap();
    if !t.executes() {
        return;
    }
    for shape @ (rows, len) in [(1, 5), (2, 64), (21, 7), (32, 70)] {
        let bytes = noise::<u8>(rows * len, 1);
        let tree = merkle.commit(View::new(shape, &bytes).unwrap()).unwrap();
        let mut expected = digests(&bytes, len);
        assert_eq!(tree.layers().len(), rows.next_power_of_two().ilog2() as usize + 1);
        for layer in tree.layers() {
            assert_same(&layer.to_vec().unwrap(), &expected);
            expected.resize(expected.len().next_multiple_of(64), 0);
            expected = digests(&expected, 64);
        }

        let (root, index) = (tree.root().unwrap(), rows - 1);
        let (row, mut path) = (&bytes[index * len..], tree.open(index).unwrap());
        let passes = |shape, index, row: &[u8], path: &[Vec<u8>]| {
            merkle.verify(&root, shape, index, row, path).unwrap()
        };
        assert!(passes(shape, index, row, &path));
        assert!(!passes(shape, index ^ 1, row, &path));
        assert!(!passes(shape, index, &vec![0; len], &path));
        assert!(!passes((0, len), index, row, &path));
        if rows > 1 {
            // Two leaves side by side hash to their parent, which must not pass for a row.
            let leaves = &tree.layers()[0].to_vec().unwrap()[..64];
            assert!(!passes(shape, 0, leaves, &tree.open(0).unwrap()[1..]));
            path[0][31] ^= 1;
            assert!(!passes(shape, index, row, &path));
        }
        assert_eq!(tree.open(rows).unwrap_err().kind(), ErrorKind::OutOfBounds);
    }
    assert_eq!(merkle.commit(View::new((0, 3), &[]).unwrap()).unwrap_err().kind(), ErrorKind::InvalidSize);
}
