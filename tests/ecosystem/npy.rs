//! NumPy's files. NumPy itself wrote those in `fixtures/npy`, by the script there.

use std::fmt::Debug;
use std::fs;

use accfuse::{Dim, Dim3, ErrorKind, NpyElem, NpzReader, NpzWriter, f16, prelude::*};
use accfuse_tests::scaled;

use crate::fuzz::mutated;
use crate::support::{assert_fails, rng};

fn fixture(name: &str) -> String {
    format!("{}/ecosystem/fixtures/npy/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[track_caller]
fn opens<T: NpyElem + Debug, D: Dim>(name: &str, shape: D::Index, element: impl Fn(u8) -> T) -> Array<T, D> {
    let array = Array::<T, D>::load_npy(fixture(name)).unwrap();
    assert_eq!(array.shape(), shape);
    assert_eq!(array.to_vec().unwrap(), Vec::from_iter((0..array.len() as u8).map(element)));
    array
}

/// NumPy pads its header with more spaces.
#[track_caller]
fn is_written_as<T: NpyElem, D: Dim>(array: Array<T, D>, name: &str) {
    let (mut ours, theirs) = (Vec::new(), fs::read(fixture(name)).unwrap());
    array.write_npy(&mut ours).unwrap();
    let parts = |file: &[u8]| {
        let (header, data) = file[10..].split_at(usize::from(u16::from_le_bytes([file[8], file[9]])));
        (
            file[..8].to_vec(),
            String::from_utf8_lossy(header).replace(' ', "").replace(",)", ")"),
            data.to_vec(),
        )
    };
    assert_eq!(parts(&ours), parts(&theirs));
}

#[test]
fn numpys_files_open_and_ours_are_the_same() {
    opens::<i16, Dim3>("fortran.npy", (2, 3, 4), i16::from);
    opens::<f64, Dim3>("big_endian.npy", (2, 3, 4), f64::from);
    opens::<_, Dim2>("complex.npy", (3, 4), |k| Complex::new(f32::from(k), -2.0 * f32::from(k)));
    ["version2.npy", "version3.npy"].iter().for_each(|name| _ = opens::<u8, Dim1>(name, 4, |k| k));
    is_written_as(opens::<usize, Dim0>("scalar.npy", (), |_| (1 << 63) + 5), "scalar.npy");
    is_written_as(opens::<f32, Dim2>("empty.npy", (3, 0), f32::from), "empty.npy");
    is_written_as(opens::<bool, Dim2>("bool.npy", (3, 4), |k| k % 3 == 0), "bool.npy");
    is_written_as(opens::<f16, Dim1>("half.npy", 4, |k| f16::from_f32(f32::from(k) / 4.0)), "half.npy");
}

#[test]
fn archives_open_whether_compressed_or_not() {
    for name in ["plain.npz", "compressed.npz"] {
        let mut archive = NpzReader::open(fixture(name)).unwrap();
        assert_eq!(archive.names(), ["größe", "spectrum", "arr_0"]);
        assert_eq!(archive.read::<i64, Dim3>("arr_0").unwrap().to_vec().unwrap(), Vec::from_iter(0..24));
        assert_eq!(archive.read::<f32, Dim0>("größe").unwrap().value().unwrap(), 1.5);
        let spectrum = archive.read::<Complex<f64>, Dim1>("spectrum.npy").unwrap().to_vec().unwrap();
        assert_eq!(spectrum, [0.0, 1.0, 2.0, 3.0].map(|im| Complex::new(0.0, im)));
        assert_fails(archive.read::<f32, Dim0>("size"), ErrorKind::InvalidData, "only [\"größe\", ");
    }
}

#[test]
fn another_type_or_rank_is_named() {
    let refused = |name, phrase| {
        assert_fails(Array::<f32, Dim2>::load_npy(fixture(name)), ErrorKind::InvalidData, phrase)
    };
    refused(
        "big_endian.npy",
        "big_endian.npy: the array is float64 of rank 3, but float32 of rank 2 was asked for",
    );
    refused("complex.npy", "complex64 of rank 2");
    refused("records.npy", "('x', '<f4')");
    refused("objects.npy", "object of rank 1");
    refused("plain.npz", "NpzReader");
    refused("make.py", "no .npy file");
    assert_fails(Array::<f32>::load_npy(fixture("missing.npy")), ErrorKind::Io, "missing.npy");
}

#[test]
fn a_header_cannot_make_it_crash_or_allocate() {
    let with = |shape: &str| {
        let header = format!("{{'descr': '<u2', 'fortran_order': False, 'shape': {shape}}}\n");
        let file =
            [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &[7, 0]]
                .concat();
        Array::<u16, Dim2>::read_npy(&file[..])
    };
    assert_eq!(with("(1L, 1L)").unwrap().to_vec().unwrap(), [7]);
    assert_fails(with("(1000000000, 1000000000)"), ErrorKind::InvalidData, "ends before");
    assert_fails(with("(4294967296, 4294967296)"), ErrorKind::InvalidData, "overflows");
    assert_fails(with(&"(".repeat(5000)), ErrorKind::InvalidData, "nests");
    let (rng, original, mut opened) = (&mut rng(), fs::read(fixture("bool.npy")).unwrap(), 0);
    for _ in 0..scaled(500, 100_000) {
        match Array::<bool, Dim2>::read_npy(&mutated(&original, b"0129(),' \x01", rng)[..]) {
            Ok(array) => opened += usize::from(array.to_vec().is_ok()),
            Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidData, "{error}"),
        }
    }
    assert!(opened > 0);
}

#[test]
fn an_archive_replaces_a_file_only_when_it_is_whole() {
    let (folder, array) = (tempfile::tempdir().unwrap(), Array::from_iter(0..5000u32));
    let (path, start) = (folder.path().join("a.npz"), |path| NpzWriter::create(path).unwrap());
    start(&path).with("x", &array).unwrap().finish().unwrap();
    assert_fails(
        start(&path).compressed().with("y", &array).unwrap().with("y", &array),
        ErrorKind::InvalidData,
        "\"y\"",
    );
    assert_eq!(
        NpzReader::open(&path).unwrap().read::<u32, Dim1>("x").unwrap().to_vec().unwrap(),
        Vec::from_iter(0..5000)
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    let mut bytes = fs::read(&path).unwrap();
    bytes[9000] ^= 1;
    fs::write(&path, bytes).unwrap();
    assert_fails(NpzReader::open(&path).unwrap().read::<u32, Dim1>("x"), ErrorKind::InvalidData, "checksum");
}
