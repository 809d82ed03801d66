//! The parameters of the fields that have names here. An [`Extension`](super::Extension) of your
//! own names its base by one of these.

use super::{ExtensionParameters, FieldParameters};
use crate::Word256;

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
}
