//! Every float of a stored array comes back with its bits, wherever it is in an element.

use accfuse::{Elem, f16, prelude::*};
use accfuse_tests::{assert_same, samples};
use bytemuck::NoUninit;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The elements after a trip through JSON text, through a `Value`, and through postcard.
fn round_trips<T: Elem + Serialize + DeserializeOwned>(elements: &[T]) -> [Vec<T>; 3] {
    let array = Array::from(elements.to_vec());
    let opened: [Array<T>; 3] = [
        serde_json::from_str(&serde_json::to_string(&array).unwrap()).unwrap(),
        serde_json::from_value(serde_json::to_value(&array).unwrap()).unwrap(),
        postcard::from_bytes(&postcard::to_stdvec(&array).unwrap()).unwrap(),
    ];
    opened.map(|array| array.to_vec().unwrap())
}

fn keeps_its_bits<T: Elem + NoUninit + Serialize + DeserializeOwned>(elements: Vec<T>) {
    for opened in round_trips(&elements) {
        assert_same(bytemuck::cast_slice::<_, u8>(&opened), bytemuck::cast_slice(&elements));
    }
}

fn values_text<T: Elem + Serialize>(elements: Vec<T>) -> String {
    let text = serde_json::to_string(&Array::from(elements)).unwrap();
    text.split_once(r#""values":"#).unwrap().1.strip_suffix('}').unwrap().into()
}

#[test]
fn every_float_keeps_its_bits() {
    keeps_its_bits((0..=u16::MAX).map(f16::from_bits).collect());
    // The shortest decimal of the first rounds to another `f32` if it is read as an `f64`.
    let singles = [0x15ae_43fd, 0x7f80_0001, 0xffc0_0000, u32::MAX].map(f32::from_bits);
    keeps_its_bits([&singles[..], &samples(2000, 1)].concat());
    let doubles = [0x7ff0_0000_0000_0001, 0xfff8_0000_0000_0000, u64::MAX].map(f64::from_bits);
    keeps_its_bits([&doubles[..], &samples(2000, 2)].concat());
}

#[test]
fn floats_are_spelt_as_documented() {
    let doubles = vec![0.1, f64::NEG_INFINITY, f64::NAN.abs(), -f64::NAN.abs(), f64::from_bits(u64::MAX)];
    assert_eq!(values_text(doubles), r#"[0.1,"-Infinity","NaN","-NaN","-NaN(0xfffffffffffff)"]"#);
    assert_eq!(values_text(vec![f16::from_f32(1.5), f16::INFINITY, f16::NAN]), r#"[1.5,"Infinity","NaN"]"#);
    assert_eq!(values_text(vec![(15360u16, f16::ONE)]), "[[15360,1.0]]");
}

#[derive(Elem, Clone, Copy, Debug, Serialize, Deserialize)]
struct Weight(f16);

#[derive(Elem, Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reading {
    lower_bound: f64,
    weight: Weight,
    phases: [Complex<f32>; 1],
    pair: (u16, Complex<f16>),
}

fn reading() -> Reading {
    Reading {
        lower_bound: f64::NEG_INFINITY,
        weight: Weight(f16::from_f32(0.5)),
        phases: [Complex::new(f32::NAN.abs(), f32::INFINITY)],
        pair: (7, Complex::new(f16::NAN, f16::ONE)),
    }
}

#[test]
fn floats_survive_inside_a_struct_with_its_own_attributes() {
    let expected =
        r#"[{"lowerBound":"-Infinity","weight":0.5,"phases":[["NaN","Infinity"]],"pair":[7,["NaN",1.0]]}]"#;
    assert_eq!(values_text(vec![reading()]), expected);
    for opened in round_trips(&[reading()]) {
        assert_eq!(format!("{opened:?}"), format!("{:?}", [reading()]));
    }
}

#[test]
fn floats_survive_flattening_and_enums() {
    #[derive(Elem, Clone, Copy, Debug, Serialize, Deserialize)]
    struct Flat {
        first: f16,
        #[serde(flatten)]
        rest: Reading,
    }
    #[derive(Elem, Clone, Copy, Debug, Serialize, Deserialize)]
    #[serde(from = "Versioned", into = "Versioned")]
    struct Limit(f32, f16);
    #[derive(Serialize, Deserialize)]
    enum Versioned {
        First { most: Option<f32>, step: f16 },
    }
    impl From<Limit> for Versioned {
        fn from(Limit(most, step): Limit) -> Self {
            Self::First { most: Some(most), step }
        }
    }
    impl From<Versioned> for Limit {
        fn from(Versioned::First { most, step }: Versioned) -> Self {
            Self(most.unwrap_or_default(), step)
        }
    }

    let elements = [(Flat { first: f16::PI, rest: reading() }, Limit(f32::INFINITY, f16::E))];
    let text = serde_json::to_string(&Array::from(elements.to_vec())).unwrap();
    let opened: Array<(Flat, Limit)> = serde_json::from_str(&text).unwrap();
    assert_eq!(format!("{:?}", opened.to_vec().unwrap()), format!("{elements:?}"));
}

#[test]
fn a_null_of_version_1_is_nan() {
    let text = r#"{"version":1,"shape":[1],"data":[
        {"lowerBound":null,"weight":14336,"phases":[[null,2.5]],"pair":[7,[32256,15360]]}]}"#;
    let expected = Reading { lower_bound: f64::NAN, phases: [Complex::new(f32::NAN, 2.5)], ..reading() };
    let opened: Array<Reading> = serde_json::from_str(text).unwrap();
    assert_eq!(format!("{:?}", opened.to_vec().unwrap()), format!("{:?}", [expected]));
}
