//! The parameters of the fields that have names here. An [`Extension`](super::Extension) of your
//! own names its base by one of these.

use super::{ExtensionParameters, FieldParameters, Fp, Tower, TowerParameters};
use crate::{BigWord, Word256};

macro_rules! primes {
    ($($Name:ident: $Word:ty, $generator:literal, $modulus:literal;)*) => {$(
        #[doc = concat!("The parameters of [`", stringify!($Name), "`](crate::", stringify!($Name), ").")]
        #[derive(Debug)]
        pub enum $Name {}

        impl FieldParameters for $Name {
            type Word = $Word;
            const MODULUS: &str = $modulus;
            const GENERATOR: u64 = $generator;
            const TRUST: crate::sealed::Trust = crate::sealed::Trust(true);
        }
    )*};
}

primes! {
    Goldilocks: u64, 7, "0xffffffff00000001";
    BabyBear: u32, 31, "0x78000001";
    KoalaBear: u32, 3, "0x7f000001";
    Mersenne31: u32, 7, "0x7fffffff";
    Bn254Fq: Word256, 3, "0x30644e72e131a029b85045b68181585d97816a916871ca8d3c208c16d87cfd47";
    Bls12381Fq: BigWord<12>, 2, "0x1a0111ea397fe69a4b1ba7b6434bacd764774b84f38512bf6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaab";
    Stark252: Word256, 3, "0x800000000000011000000000000000000000000000000000000000000000001";
    Bn254Fr: Word256, 5, "0x30644e72e131a029b85045b68181585d2833e84879b9709143e1f593f0000001";
    Bls12381Fr: Word256, 7, "0x73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001";
}

macro_rules! extensions {
    ($($Name:ident: $Base:ident, $degree:literal, $w:literal;)*) => {$(
        #[doc = concat!("The parameters of [`", stringify!($Name), "`](crate::", stringify!($Name), ").")]
        #[derive(Debug)]
        pub enum $Name {}

        impl ExtensionParameters<$degree> for $Name {
            type Base = $Base;
            const W: i64 = $w;
        }
    )*};
}

extensions! {
    BabyBear4: BabyBear, 4, 11;
    RiscZeroBabyBear4: BabyBear, 4, -11;
    Goldilocks2: Goldilocks, 2, 7;
    Goldilocks3: Goldilocks, 3, 2;
    KoalaBear4: KoalaBear, 4, 3;
    Cm31: Mersenne31, 2, -1;
    Bn254Fq2: Bn254Fq, 2, -1;
    Bls12381Fq2: Bls12381Fq, 2, -1;
}

macro_rules! towers {
    ($($Name:ident: $Coefficient:ident, $degree:literal, $w:expr;)*) => {$(
        #[doc = concat!("The parameters of [`", stringify!($Name), "`](crate::", stringify!($Name), ").")]
        #[derive(Debug)]
        pub enum $Name {}

        impl TowerParameters<$degree> for $Name {
            type Coefficient = super::$Coefficient;
            const W: super::$Coefficient = Tower::new($w);
            const TRUST: crate::sealed::Trust = crate::sealed::Trust(true);
        }
    )*};
}

towers! {
    Qm31: Cm31, 2, [Fp::new(2), Fp::ONE];
    Bn254Fq6: Bn254Fq2, 3, [Fp::new(9), Fp::ONE];
    Bn254Fq12: Bn254Fq6, 2, [Tower::ZERO, Tower::ONE, Tower::ZERO];
    Bls12381Fq6: Bls12381Fq2, 3, [Fp::ONE, Fp::ONE];
    Bls12381Fq12: Bls12381Fq6, 2, [Tower::ZERO, Tower::ONE, Tower::ZERO];
}
