//! Field elements on the host: their constants, their stored form and their text.

use accfuse::ErrorKind::{InvalidNumber, OutOfRange};
use accfuse::prelude::*;
use accfuse::{BabyBear4, FieldParameters, Fp, Goldilocks2, Goldilocks3, RiscZeroBabyBear4};
use num_bigint::BigInt;
use num_traits::Num;

use super::oracle::Defined;
use super::parameters::{P61, P96};

/// The roots are those that arkworks and Plonky3 publish.
#[test]
fn the_named_fields_have_their_roots_of_unity() {
    /// The same field, but with its parameters checked.
    struct Doubted<P>(P);
    impl<P: FieldParameters> FieldParameters for Doubted<P> {
        type Word = P::Word;
        const MODULUS: &str = P::MODULUS;
        const GENERATOR: u64 = P::GENERATOR;
    }

    fn check<P: FieldParameters>(_: Fp<P>, two_adicity: u32, root: &str, radix: u32) {
        <Fp<Doubted<P>> as accfuse::Fft>::check_parameters().unwrap();
        let (o, root) = (Fp::<P>::oracle(), vec![BigInt::from_str_radix(root, radix).unwrap()]);
        for k in 0..=two_adicity.min(63) {
            let expected = o.pow(&root, BigInt::from(1) << (two_adicity - k));
            assert_eq!(Fp::<P>::root_of_unity(1 << k), Some(Fp::of(&expected)));
        }
        for order in [0, 3, 1u64.unbounded_shl(two_adicity + 1)] {
            assert_eq!(Fp::<P>::root_of_unity(order), None);
        }
    }
    check(Goldilocks::ONE, 32, "1753635133440165772", 10);
    check(BabyBear::ONE, 27, "440564289", 10);
    check(accfuse::KoalaBear::ONE, 24, "6ac49f88", 16);
    check(accfuse::Mersenne31::ONE, 1, "7ffffffe", 16);
    check(accfuse::Bn254Fq::ONE, 1, &(-accfuse::Bn254Fq::ONE).to_string(), 10);
    check(accfuse::Bls12381Fq::ONE, 1, &(-accfuse::Bls12381Fq::ONE).to_string(), 10);
    check(Stark252::ONE, 192, "5282db87529cfa3f0464519c8b0fa5ad187148e11a61616070024f42f8ef94", 16);
    check(Bn254Fr::ONE, 28, "2a3c09f0a58a7e8500e0a7eb8ef62abc402d111e41112ed49bd61b6e725b19f0", 16);
    check(Bls12381Fr::ONE, 32, "16a2a19edfe81f20d09b681922c813b4b63683508c2280b93829971f439f0d2b", 16);
}

#[test]
fn the_named_extensions_have_their_polynomials() {
    let power = |x: &str| x.parse::<BabyBear4>().unwrap().pow(4);
    assert_eq!(power("[0, 1, 0, 0]"), 11.into());
    assert_eq!("[0,1,0,0]".parse::<RiscZeroBabyBear4>().unwrap().pow(4), -RiscZeroBabyBear4::from(11));
    assert_eq!("[0, 1]".parse::<Goldilocks2>().unwrap().pow(2), 7.into());
    assert_eq!("[0, 1, 0]".parse::<Goldilocks3>().unwrap().pow(3), 2.into());
}

#[test]
fn the_bytes_are_the_stored_form() {
    assert_eq!(bytemuck::cast::<_, u64>(Goldilocks::new(5)), 5);
    assert_eq!(
        bytemuck::cast::<_, [u32; 4]>(BabyBear4::from(5)),
        [((5u64 << 32) % 2_013_265_921) as u32, 0, 0, 0]
    );
    assert_eq!(bytemuck::cast::<_, u32>(accfuse::Mersenne31::new(5)), 5);
    assert_eq!(bytemuck::cast::<_, u32>(super::parameters::P31::new(5)), 10);
    // The modulus is `2^96 - 17`.
    assert_eq!(bytemuck::cast::<_, [u32; 3]>(P96::new(5)), [5 * 17, 0, 0]);
}

#[test]
fn only_reduced_bytes_are_an_element() {
    use bytemuck::checked::{CheckedCastError::InvalidBitPattern, try_cast, try_cast_slice};

    let p = Goldilocks::MODULUS;
    assert_eq!(try_cast::<_, Goldilocks>(p - 1), Ok(-Goldilocks::ONE));
    assert_eq!(try_cast::<_, Goldilocks>(p), Err(InvalidBitPattern));
    assert_eq!(try_cast::<_, Goldilocks>(u64::MAX), Err(InvalidBitPattern));
    assert_eq!(try_cast::<_, Stark252>(Stark252::MODULUS), Err(InvalidBitPattern));
    assert!(try_cast::<_, Stark252>(Stark252::MODULUS - Word256::ONE).is_ok());
    assert_eq!(try_cast_slice(&[5u64, 0, 7, 0]), Ok(&[5, 7].map(Goldilocks2::from)[..]));
    assert_eq!(try_cast_slice::<_, Goldilocks2>(&[5, 0, 7, p]), Err(InvalidBitPattern));
}

#[test]
fn integers_are_reduced_on_the_way_in() {
    assert_eq!(u64::from(BabyBear::new(u64::MAX).to_integer()), u64::MAX % 2_013_265_921);
    assert_eq!(Goldilocks::new(u64::MAX).to_integer(), u64::MAX % Goldilocks::MODULUS);
    assert_eq!(P61::from_integer(BigWord::MAX), P61::new(7));
    assert_eq!(Bn254Fr::from_integer(Word256::MAX).to_integer(), Word256::MAX % Bn254Fr::MODULUS);
}

#[test]
fn host_values_divide_sum_and_multiply() {
    let xs = [2, 3, 7].map(BabyBear4::from);
    assert_eq!((xs.iter().sum(), xs.into_iter().product()), (BabyBear4::from(12), BabyBear4::from(42)));
    assert_eq!((xs[..0].iter().sum(), xs[..0].iter().product()), (BabyBear4::ZERO, BabyBear4::ONE));
    assert_eq!(Stark252::new(42) / Stark252::new(6), Stark252::new(7));
}

#[test]
#[should_panic(expected = "attempt to divide 42 by zero")]
fn division_by_zero_panics_on_the_host() {
    let _ = BabyBear::new(42) / BabyBear::ZERO;
}

#[test]
fn text_may_be_negative_or_in_another_base() {
    assert_eq!("-12".parse::<BabyBear>().unwrap().to_integer(), 2_013_265_921 - 12);
    assert_eq!(" -0X1f\n".parse::<Stark252>().unwrap(), -Stark252::new(31));
    assert_eq!(" [-1, 0b1_01]\r\n".parse::<Goldilocks2>().unwrap().to_string(), "[18446744069414584320, 5]");
    assert_eq!(format!("{0:#x} {0:X} {0:#o} {0:#010b}", BabyBear::new(31)), "0x1f 1F 0o37 0b00011111");
    let x = Bn254Fr::new(3).pow(200);
    for text in [format!("{x:#x}"), format!("{x:#X}"), format!("{x:#o}"), format!("{x:#b}")] {
        assert_eq!(text.parse::<Bn254Fr>().unwrap(), x);
    }
}

#[test]
fn text_is_canonical() {
    assert_eq!(format!("{:>11} {:?}", -BabyBear::ONE, Goldilocks2::from(7)), " 2013265920 [7, 0]");
    assert_eq!("+002013265920".parse::<BabyBear>().unwrap(), -BabyBear::ONE);
    let bad = [
        ("", InvalidNumber),
        ("--1", InvalidNumber),
        ("0x", InvalidNumber),
        ("1.0", InvalidNumber),
        ("-2013265921", OutOfRange),
        ("0x78000001", OutOfRange),
        ("2013265921", OutOfRange),
        ("10000000000", OutOfRange),
    ];
    for (text, kind) in bad {
        assert_eq!(text.parse::<BabyBear>().unwrap_err().kind(), kind, "{text:?}");
    }
    for text in ["1", "[]", "[1]", "[1, 2, 3]", "[1, 2", "[1, x]"] {
        assert_eq!(text.parse::<Goldilocks2>().unwrap_err().kind(), InvalidNumber, "{text:?}");
    }
}
