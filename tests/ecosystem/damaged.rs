//! Serialised data that is cut short or contradicts itself.

use std::fmt::Debug;

use accfuse::{Goldilocks2, Int96, Word96, f16, prelude::*};
use ciborium::Value;
use serde::de::DeserializeOwned;

use crate::stored::{Archive, JSON, JSON_1, POSTCARD, POSTCARD_1, to_cbor};

#[track_caller]
fn refuses_json<T: DeserializeOwned + Debug>(text: &str, phrase: &str) {
    let message = serde_json::from_str::<T>(text).unwrap_err().to_string();
    assert!(message.contains(phrase) && message.len() < 300, "{message}");
}

/// CBOR, because postcard drops the text of an error.
#[track_caller]
fn refuses_bytes<T: DeserializeOwned + Debug>(bytes: &[u8], phrase: &str) {
    let message = ciborium::from_reader::<T, _>(&to_cbor(&Value::from(bytes))[..]).unwrap_err().to_string();
    assert!(message.contains(phrase), "{message}");
}

#[test]
fn an_inconsistent_array_names_the_cause() {
    for (text, phrase) in [
        (r#"{"version":1,"shape":[2,2],"data":[1,2,3]}"#, "[2, 2] has 4 elements, but the data have 3"),
        (r#"{"version":1,"shape":[0,2],"data":[1]}"#, "[0, 2] has 0 elements, but the data have 1"),
        (r#"{"version":1,"shape":[1],"data":[1]}"#, "has rank 1, but rank 2"),
        (r#"{"version":1,"shape":[4294967296,4294967296],"data":[]}"#, "overflows"),
        (r#"{"version":1,"shape":[0,18446744073709551615],"data":[]}"#, "overflows"),
        (r#"{"version":1,"shape":[-1,1],"data":[]}"#, "invalid value: integer `-1`"),
        (r#"{"version":1,"shape":[1,1],"data":[256]}"#, "invalid value: integer `256`"),
        (r#"{"version":3,"blocks":"of a later form"}"#, "format version 3, but this release"),
        (r#"{"blocks":"of a later form","version":3}"#, "format version 3, but this release"),
        (r#"{"version":2,"shape":[2,1],"element":"u8","values":[1]}"#, "has 2 elements, but the data have 1"),
        (r#"{"version":2,"shape":[1,1],"values":[1]}"#, "missing field `element`"),
        (r#"{"version":2,"shape":[1,1],"element":"u8"}"#, "missing field `values`"),
        (r#"{"version":2,"shape":[1,1],"element":"u8","data":[1]}"#, "unknown field `data`"),
        (r#"{"version":1,"shape":[1,1],"values":[1]}"#, "unknown field `values`"),
        (r#"{"shape":[1,1],"data":[1]}"#, "missing field `version`"),
        (r#"{"version":1,"shape":[1,1]}"#, "missing field `data`"),
        (r#"{"version":1,"shape":[1,1],"data":[1],"data":[2]}"#, "duplicate field `data`"),
        (r#"{"version":1,"shape":[1,1],"data":[1],"order":"F"}"#, "unknown field `order`"),
        ("7", "expected an array with a version, a shape and values"),
    ] {
        refuses_json::<Array<u8, Dim2>>(text, phrase);
    }
}

#[test]
fn bad_text_names_the_cause() {
    let many_digits = format!("\"{}\"", "9".repeat(100_000));
    refuses_json::<Word256>(&many_digits, "is out of range for u256");
    refuses_json::<Stark252>(&many_digits, "is out of range for the field");
    refuses_json::<Word96>(&format!("\"{}\"", 1u128 << 96), "is out of range for u96");
    refuses_json::<Int96>(&format!("\"{}\"", 1u128 << 95), "is out of range for i96");
    refuses_json::<BabyBear>(r#""2013265921""#, "is out of range for the field modulo 2013265921");
    refuses_json::<BabyBear>(r#""1-""#, "'-' is an invalid digit");
    refuses_json::<Word256>(r#""0x1g""#, "'g' is an invalid digit in base 16");
    refuses_json::<Word256>(r#""""#, "empty");
    refuses_json::<Word256>("1e30", "expected a string of decimal digits");
    refuses_json::<Goldilocks2>(r#"["1"]"#, "invalid length 1, expected 2 coefficients");
    refuses_json::<Goldilocks2>(r#"["1","2","3"]"#, "too many coefficients");
    refuses_json::<Goldilocks2>(r#"["1","18446744069414584321"]"#, "is out of range for the field");
}

#[test]
fn a_bad_float_names_the_cause() {
    let array = |element: &str, value: &str| {
        format!(r#"{{"version":2,"shape":[1],"element":"{element}","values":[{value}]}}"#)
    };
    refuses_json::<Array<f32>>(&array("f32", "1e39"), "1e39 is out of range for f32");
    refuses_json::<Array<f16>>(&array("f16", "70000"), "70000.0 is out of range for f16");
    refuses_json::<Array<f64>>(&array("f64", "null"), r#"null, expected a number, "NaN""#);
    for text in ["many", "1e999", "NaN(0x0)", "NaN(0x10000000000000)", &"9x".repeat(9999)] {
        refuses_json::<Array<f64>>(&array("f64", &format!("{text:?}")), "invalid value: string");
    }
}

/// In postcard these take no bytes, so nothing but the claim limits their number.
#[test]
fn elements_of_no_size_are_not_counted_one_by_one() {
    let many = 1u64 << 62;
    let old = |shape: u64, claim: u64| postcard::to_stdvec(&(1u32, [shape].as_slice(), claim)).unwrap();
    let open = |bytes: &[u8]| postcard::from_bytes::<Array<()>>(bytes).ok();
    for len in [0, 5, 4096, 4097, many] {
        let array = open(&old(len, len)).unwrap();
        assert_eq!(open(&postcard::to_stdvec(&array).unwrap()).unwrap().len() as u64, len);
        let text = serde_json::to_string(&array).unwrap();
        assert_eq!(serde_json::from_str::<Array<()>>(&text).unwrap().len() as u64, len);
    }
    assert!(open(&old(1, many)).is_none() && open(&old(many, 1)).is_none());
    assert!(open(&postcard::to_stdvec(&(2u32, [many].as_slice(), "()", many)).unwrap()).is_none());
    assert_eq!(postcard::from_bytes::<Array<[((), ()); 2]>>(&old(many, many)).unwrap().len() as u64, many);

    // Where they do take input, all of it is read.
    let listed = |count| serde_json::to_string(&((1, [5000], vec![(); count]), 7)).unwrap();
    let (array, next): (Array<()>, u8) = serde_json::from_str(&listed(5000)).unwrap();
    assert_eq!((array.len(), next), (5000, 7));
    refuses_json::<(Array<()>, u8)>(&listed(4999), "invalid length 4999");
}

#[test]
fn bad_bytes_name_the_cause() {
    refuses_bytes::<Word96>(&[0; 11], "invalid length 11");
    refuses_bytes::<Word96>(&[0; 13], "12 bytes");
    refuses_bytes::<BabyBear>(&BabyBear::MODULUS.to_le_bytes(), "2013265921 is out of range for the field");
    refuses_bytes::<Stark252>(&[0xff; 32], "is out of range for the field");
}

#[test]
fn every_truncation_is_an_error() {
    for (json, bytes) in [(JSON_1, POSTCARD_1), (JSON, POSTCARD)] {
        for len in 0..json.trim_end().len() {
            assert!(
                serde_json::from_str::<Archive>(&json[..len]).is_err_and(|error| error.is_eof()),
                "{len}"
            );
        }
        for len in 0..bytes.len() {
            let error = postcard::from_bytes::<Archive>(&bytes[..len]).err();
            assert_eq!(error, Some(postcard::Error::DeserializeUnexpectedEnd), "{len}");
        }
    }
}

#[test]
fn a_claimed_size_is_not_allocated() {
    type Words = Array<u64>;
    for claim in [1u64 << 20, 1 << 30, 1 << 60] {
        let json = format!(r#"{{"version":1,"shape":[{claim}],"data":[1]}}"#);
        // In postcard a sequence is its length and then its entries, so a tuple can forge one.
        let long_data = postcard::to_stdvec(&(1u32, [claim].as_slice(), claim, 1u64)).unwrap();
        let long_values = postcard::to_stdvec(&(2u32, [claim].as_slice(), "u64", claim, 1u64)).unwrap();
        let long_shape = postcard::to_stdvec(&(1u32, claim, 1u64)).unwrap();
        let long_number = postcard::to_stdvec(&(claim, 1u8)).unwrap();
        // A map of three entries, whose last is a sequence with a length of eight bytes.
        let head =
            [to_cbor(&"version"), to_cbor(&1), to_cbor(&"shape"), to_cbor(&vec![claim]), to_cbor(&"data")];
        let cbor = [&[0xa3], &head.concat()[..], &[0x9b], &claim.to_be_bytes(), &[1]].concat();

        let used = allocation_counter::measure(|| {
            refuses_json::<Words>(&json, "but the data have 1");
            let cut_short = Some(postcard::Error::DeserializeUnexpectedEnd);
            assert_eq!(postcard::from_bytes::<Words>(&long_data).err(), cut_short);
            assert_eq!(postcard::from_bytes::<Words>(&long_values).err(), cut_short);
            assert_eq!(postcard::from_bytes::<Words>(&long_shape).err(), cut_short);
            assert_eq!(postcard::from_bytes::<Word256>(&long_number).err(), cut_short);
            assert!(matches!(ciborium::from_reader::<Words, _>(&cbor[..]), Err(ciborium::de::Error::Io(_))));
        });
        assert!(used.bytes_total < 4096, "a claim of {claim} took {} bytes", used.bytes_total);
    }
}
