//! Conversions to and from arkworks, whose arithmetic must agree with ours on what was converted.
// What arkworks derives asks for a feature `asm` of the crate that it is in.
#![allow(unexpected_cfgs)]

use std::fmt::Debug;

use accfuse::{
    Error, ErrorKind, Extension, ExtensionParameters, Goldilocks2, Goldilocks3, parameters, prelude::*,
};
use ark_ff::{Fp, Fp2, Fp2Config, Fp3, Fp3Config, MontBackend, MontConfig, MontFp, PrimeField};
use rand::RngExt;

use crate::support::{Mersenne89, assert_fails, rng};

macro_rules! fields {
    ($($Name:ident $Config:ident $limbs:literal $generator:tt $modulus:tt;)*) => {$(
        #[derive(MontConfig)]
        #[modulus = $modulus]
        #[generator = $generator]
        struct $Config;
        type $Name = Fp<MontBackend<$Config, $limbs>, $limbs>;
    )*};
}
fields! {
    ArkBabyBear BabyBearConfig 1 "31" "2013265921";
    ArkGoldilocks GoldilocksConfig 1 "7" "18446744069414584321";
    ArkMersenne89 Mersenne89Config 2 "3" "618970019642690137449562111";
    ArkBn254 Bn254Config 4 "5" "21888242871839275222246405745257275088548364400416034343698204186575808495617";
}

struct Quadratic;

impl Fp2Config for Quadratic {
    type Fp = ArkGoldilocks;
    const NONRESIDUE: ArkGoldilocks = MontFp!("7");
    const FROBENIUS_COEFF_FP2_C1: &[ArkGoldilocks] = &[MontFp!("1"), MontFp!("-1")];
}

struct Cubic;

// Only products are taken, which use no constant but the nonresidue.
impl Fp3Config for Cubic {
    type Fp = ArkGoldilocks;
    const NONRESIDUE: ArkGoldilocks = MontFp!("2");
    const FROBENIUS_COEFF_FP3_C1: &[ArkGoldilocks] = &[];
    const FROBENIUS_COEFF_FP3_C2: &[ArkGoldilocks] = &[];
    const TWO_ADICITY: u32 = 32;
    const TRACE_MINUS_ONE_DIV_TWO: &[u64] = &[];
    const QUADRATIC_NONRESIDUE_TO_T: Fp3<Self> = <Fp3<Self> as ark_ff::Field>::ONE;
}

fn check_field<Ours, Theirs>()
where
    Ours: accfuse::Field + Debug + TryFrom<Theirs, Error = Error>,
    Theirs: ark_ff::Field + TryFrom<Ours, Error = Error>,
{
    let (mut rng, ours) = (rng(), |element| Ours::try_from(element).unwrap());
    assert_eq!([Theirs::ZERO, -Theirs::ONE].map(ours), [Ours::ZERO, -Ours::ONE]);
    for _ in 0..100 {
        let [a, b] = [(); 2].map(|()| {
            let coefficient = |_| PrimeField::from_le_bytes_mod_order(&rng.random::<[u8; 32]>());
            Theirs::from_base_prime_field_elems((0..Theirs::extension_degree()).map(coefficient)).unwrap()
        });
        let coefficients = Vec::from_iter(a.to_base_prime_field_elements().map(|number| number.to_string()));
        assert_eq!(ours(a).to_string().trim_matches(['[', ']']), coefficients.join(", "));
        assert_eq!(Theirs::try_from(ours(a) * ours(b)).unwrap(), a * b);
    }
}

#[test]
fn prime_fields_agree() {
    check_field::<BabyBear, ArkBabyBear>();
    check_field::<Goldilocks, ArkGoldilocks>();
    check_field::<Mersenne89, ArkMersenne89>();
    check_field::<Bn254Fr, ArkBn254>();
}

#[test]
fn extensions_agree() {
    check_field::<Goldilocks2, Fp2<Quadratic>>();
    check_field::<Goldilocks3, Fp3<Cubic>>();
}

#[test]
fn another_modulus_is_an_error() {
    let (kind, phrase) =
        (ErrorKind::InvalidProgram, "2013265921 in accfuse, and 18446744069414584321 in arkworks");
    assert_fails(BabyBear::try_from(ArkGoldilocks::from(1)), kind, phrase);
    assert_fails(ArkGoldilocks::try_from(BabyBear::ONE), kind, phrase);
    assert_fails(Bls12381Fr::try_from(ArkBn254::from(1)), kind, "the fields differ");
    assert_fails(ArkBabyBear::try_from(Stark252::ONE), kind, "the fields differ");
}

#[test]
fn another_polynomial_is_an_error() {
    enum Other {}
    impl ExtensionParameters<2> for Other {
        type Base = parameters::Goldilocks;
        const W: i64 = -7;
    }
    let (kind, phrase) = (ErrorKind::InvalidProgram, "x^2 is -7 in accfuse, and 7 in arkworks");
    assert_fails(Extension::<Other, 2>::try_from(Fp2::<Quadratic>::from(1)), kind, phrase);
    assert_fails(Fp2::<Quadratic>::try_from(Extension::<Other, 2>::ONE), kind, phrase);
}
