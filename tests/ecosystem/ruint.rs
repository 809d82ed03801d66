//! Conversions to and from `ruint`.

use std::borrow::Cow;

use accfuse::{ErrorKind, Word160, prelude::*};
use accfuse_tests::{Subject, conform};
use rand::RngExt;
use ruint::Uint;
use ruint::aliases::{U0, U128, U160, U256, U512, U4096};

use crate::support::{assert_fails, rng};

fn uints(len: usize) -> Vec<U256> {
    let mut rng = rng();
    Vec::from_iter((0..len).map(|_| U256::from_limbs(rng.random())))
}

#[test]
fn equal_widths_keep_the_value() {
    for uint in uints(100) {
        let (word, narrow) = (Word256::from(uint), U160::wrapping_from(uint));
        assert_eq!(word.to_string(), uint.to_string());
        assert_eq!(Word160::from(narrow).to_string(), narrow.to_string());
        assert_eq!((uint, narrow), (word.into(), Word160::from(narrow).into()));
    }
    assert_eq!(BigWord::<128>::from(U4096::MAX), BigWord::MAX);
}

#[test]
fn other_widths_keep_what_fits() {
    type U100 = Uint<100, 2>;
    let end = Word256::ONE << 100;
    assert_eq!(U100::try_from(&(end - Word256::ONE)).unwrap(), U100::MAX);
    assert_fails(U100::try_from(&end), ErrorKind::OutOfRange, "out of range for Uint<100>");
    assert_fails(U128::try_from(&(end << 28)), ErrorKind::OutOfRange, "out of range for Uint<128>");
    assert_eq!(Word256::try_from(&U0::ZERO).unwrap(), Word256::ZERO);
    assert_eq!(Word160::try_from(&U512::from(U160::MAX)).unwrap(), Word160::MAX);
    assert_fails(Word160::try_from(&(U512::ONE << 160)), ErrorKind::OutOfRange, "out of range for u160");
}

#[test]
fn vectors_keep_their_memory() {
    let source = uints(6);
    let start = source.as_ptr();
    let mut array: Array<Word256, Dim2> = Array::from_uints((2, 3), source).unwrap();
    assert_eq!(array.as_slice().unwrap().as_ptr().addr(), start.addr());
    assert_eq!(array.to_uints::<256, 4>().unwrap().as_ptr(), start);

    array.as_mut_slice().unwrap()[0] = Word256::ONE;
    assert_eq!(*array.to_uints().unwrap(), [&[U256::ONE], &uints(6)[1..]].concat());
}

#[test]
fn the_shape_must_fit_and_may_be_empty() {
    assert_fails(Array::from_uints((2, 2), uints(3)), ErrorKind::ShapeMismatch, "the data have 3");
    assert!(Array::from_uints(0, Vec::<U128>::new()).unwrap().as_slice().unwrap().is_empty());
    // An empty vector points at its own alignment, which is less than theirs.
    assert!(Array::from(Vec::<Word256>::new()).to_uints::<256, 4>().unwrap().is_empty());
}

fn products_are_those_of_ruint(subject: &Subject) {
    let (source, multiply) =
        (uints(50), subject.compile(|(a, b): (Acc<Word256>, Acc<Word256>)| a * b.reverse()));
    if !subject.executes() {
        return;
    }
    let (owned, lent) =
        (Array::from_uints(50, source.clone()).unwrap(), bytemuck::cast_slice::<_, Word256>(&source));
    let products = multiply.call((owned, lent)).unwrap();
    let Cow::Borrowed(found) = products.to_uints::<256, 4>().unwrap() else {
        panic!("the result was copied")
    };
    assert_eq!(
        found,
        Vec::from_iter(source.iter().zip(source.iter().rev()).map(|(a, b)| a.wrapping_mul(*b)))
    );
}

conform!(products_are_those_of_ruint);
