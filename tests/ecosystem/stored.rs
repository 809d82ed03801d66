//! The serialised form. The files in `fixtures/` are data that users hold: add to them, and never change one.

use accfuse::{BabyBear4, Dim3, Elem, Goldilocks2, Int96, f16, prelude::*};
use accfuse_tests::{Subject, conform};
use serde::{Deserialize, Serialize};

pub const JSON_1: &str = include_str!("fixtures/version1.json");
pub const POSTCARD_1: &[u8] = include_bytes!("fixtures/version1.postcard");
pub const JSON: &str = include_str!("fixtures/version2.json");
pub const POSTCARD: &[u8] = include_bytes!("fixtures/version2.postcard");

#[derive(Elem, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Particle {
    position: [f32; 2],
    alive: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Archive {
    word: Word256,
    int: Int96,
    baby_bear: BabyBear,
    goldilocks: Goldilocks,
    stark: Stark252,
    quartic: BabyBear4,
    scalar: Array<f64, Dim0>,
    matrix: Array<i32, Dim2>,
    empty: Array<u8, Dim3>,
    halves: Array<f16>,
    complex: Array<Complex<f32>>,
    pairs: Array<(usize, Goldilocks2)>,
    particles: Array<Particle>,
}

fn check(archive: &Archive) {
    assert_eq!((archive.word, archive.int), ((Word256::ONE << 255) + Word256::from(258), Int96::from(-2)));
    assert_eq!((archive.baby_bear, archive.goldilocks), (BabyBear::ONE, -Goldilocks::ONE));
    assert_eq!(archive.stark, Stark252::new(3).pow(200));
    assert_eq!(archive.quartic.coefficients(), [1, 2, 0, 2013265920].map(BabyBear::new));
    assert_eq!(archive.scalar.value().unwrap(), 0.1);
    assert_eq!(archive.matrix.shape(), (2, 3));
    assert_eq!(archive.matrix.to_vec().unwrap(), [1, -2, 3, -4, 5, i32::MIN]);
    assert_eq!(archive.empty.shape(), (300, 0, 2));
    assert_eq!(archive.halves.to_vec().unwrap(), [f16::ONE, f16::NEG_INFINITY]);
    assert_eq!(archive.complex.to_vec().unwrap(), [Complex::new(1.5, -2.0)]);
    assert_eq!(archive.pairs.to_vec().unwrap(), [(7, Goldilocks2::new([8, 9].map(Goldilocks::new)))]);
    assert_eq!(archive.particles.to_vec().unwrap(), [Particle { position: [0.5, 4.0], alive: true }]);
}

pub fn to_cbor(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).unwrap();
    bytes
}

fn json_value(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn the_fixtures_open_and_the_latest_are_reproduced() {
    let texts = [JSON_1, JSON].map(|text| serde_json::from_str(text).unwrap());
    let binaries = [POSTCARD_1, POSTCARD].map(|bytes| postcard::from_bytes(bytes).unwrap());
    for archive in texts.into_iter().chain(binaries) {
        check(&archive);
        assert_eq!(json_value(&serde_json::to_string(&archive).unwrap()), json_value(JSON));
        assert_eq!(postcard::to_stdvec(&archive).unwrap(), POSTCARD);
    }
}

#[test]
fn fields_may_come_in_any_order() {
    // A `Value` sorts its keys.
    [JSON_1, JSON].into_iter().for_each(|text| check(&serde_json::from_value(json_value(text)).unwrap()));
    // The same 2 is the bits of an `f16` in one version, and its value in the other.
    let old = r#"{"data": [2], "shape": [1], "version": 1}"#;
    let new = r#"{"values": [2], "shape": [1], "element": "f16", "version": 2}"#;
    let first = |text| serde_json::from_str::<Array<f16>>(text).unwrap().to_vec().unwrap()[0];
    assert_eq!([old, new].map(first), [f16::from_bits(2), f16::from_f32(2.0)]);
}

#[test]
fn data_opens_inside_a_tagged_enum() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Message {
        Archive(Archive),
    }
    let message = Message::Archive(serde_json::from_str(JSON).unwrap());
    let from_cbor = ciborium::from_reader(&to_cbor(&message)[..]).unwrap();
    let from_json = serde_json::from_str(&serde_json::to_string(&message).unwrap()).unwrap();
    let from_old = serde_json::from_str(&JSON_1.replacen('{', r#"{"kind": "Archive","#, 1)).unwrap();
    [from_cbor, from_json, from_old].iter().for_each(|Message::Archive(archive)| check(archive));
}

#[test]
fn long_arrays_keep_their_order() {
    let pairs = Vec::from_iter((0..10_000).map(|k| (k, Int96::from(-i64::from(k)))));
    let bytes = postcard::to_stdvec(&Array::from(pairs.clone())).unwrap();
    assert_eq!(postcard::from_bytes::<Array<(u16, Int96)>>(&bytes).unwrap().to_vec().unwrap(), pairs);
}

fn every_backend_writes_and_reads_the_same(subject: &Subject) {
    let source: Array<BabyBear> =
        serde_json::from_str(r#"{"version":2,"shape":[2],"element":"field(2013265921)","values":["1","3"]}"#)
            .unwrap();
    let Some(negated) = subject.run(-source.acc()) else { return };
    let expected =
        r#"{"version":2,"shape":[2],"element":"field(2013265921)","values":["2013265920","2013265918"]}"#;
    assert_eq!(serde_json::to_string(&negated).unwrap(), expected);
}

conform!(every_backend_writes_and_reads_the_same);
