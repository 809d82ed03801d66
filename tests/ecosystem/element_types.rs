//! A stored array records the structure of its elements, and opens as no other.

use accfuse::{BabyBear4, Elem, Int96, RiscZeroBabyBear4, f16, prelude::*};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::stored::to_cbor;

trait Storable: Elem + Default + Serialize + DeserializeOwned {}
impl<T: Elem + Default + Serialize + DeserializeOwned> Storable for T {}

#[derive(Elem, Clone, Copy, Default, Serialize, Deserialize)]
struct Point {
    x: f32,
    r#y: f32,
}

#[derive(Elem, Clone, Copy, Default, Serialize, Deserialize)]
struct Swapped {
    y: f32,
    x: f32,
}

#[derive(Elem, Clone, Copy, Default, Serialize, Deserialize)]
struct Pair<T>(T, T);

#[track_caller]
fn refuses<Saved: Storable, Opened: Storable>(saved: &str, opened: &str) {
    let array = Array::from(vec![Saved::default()]);
    let expected = format!("the array holds `{saved}`, but `{opened}` was asked for");
    let messages = [
        serde_json::from_str::<Array<Opened>>(&serde_json::to_string(&array).unwrap())
            .unwrap_err()
            .to_string(),
        serde_json::from_value::<Array<Opened>>(serde_json::to_value(&array).unwrap())
            .unwrap_err()
            .to_string(),
        ciborium::from_reader::<Array<Opened>, _>(&to_cbor(&array)[..]).unwrap_err().to_string(),
    ];
    messages.iter().for_each(|message| assert!(message.contains(&expected), "{message}"));
    // postcard drops the text of an error.
    let error = postcard::from_bytes::<Array<Opened>>(&postcard::to_stdvec(&array).unwrap()).unwrap_err();
    assert_eq!(error, postcard::Error::SerdeDeCustom);
}

#[test]
fn another_number_is_refused() {
    refuses::<f64, f32>("f64", "f32");
    refuses::<u32, i32>("u32", "i32");
    refuses::<f16, u16>("f16", "u16");
    refuses::<bool, u8>("bool", "u8");
    refuses::<u128, Word128>("u128", "uint(128)");
    refuses::<Int96, BigWord<3>>("int(96)", "uint(96)");
    refuses::<Complex<i16>, Complex<f16>>("complex(i16)", "complex(f16)");
}

#[test]
fn another_field_is_refused() {
    let stark = "field(3618502788666131213697322783095070105623107215331596699973092056135872020481)";
    let bn254 = "field(21888242871839275222246405745257275088548364400416034343698204186575808495617)";
    refuses::<Stark252, Bn254Fr>(stark, bn254);
    refuses::<Goldilocks, Stark252>("field(18446744069414584321)", stark);
    refuses::<Stark252, Word256>(stark, "uint(256)");
    refuses::<BabyBear4, RiscZeroBabyBear4>(
        "field(2013265921, x^4 = 11)",
        "field(2013265921, x^4 = 2013265910)",
    );
}

#[test]
fn another_structure_is_refused() {
    refuses::<Point, Swapped>("{x: f32, y: f32}", "{y: f32, x: f32}");
    refuses::<Pair<f32>, Complex<f32>>("(f32, f32)", "complex(f32)");
    refuses::<[(u8, ()); 2], [u8; 2]>("[(u8, ()); 2]", "[u8; 2]");
}

#[test]
fn the_name_of_a_type_does_not_matter() {
    #[derive(Elem, Clone, Copy, Debug, PartialEq, Deserialize)]
    struct Renamed {
        x: f32,
        y: f32,
    }
    let bytes = postcard::to_stdvec(&Array::from(vec![(Point { x: 1.0, y: 2.0 }, Pair(3usize, 4))])).unwrap();
    let opened: Array<(Renamed, (u64, u64))> = postcard::from_bytes(&bytes).unwrap();
    assert_eq!(opened.to_vec().unwrap(), [(Renamed { x: 1.0, y: 2.0 }, (3, 4))]);
}
