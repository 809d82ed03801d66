//! Fields of our own, with moduli that fill their words, leave one bit, or leave many.

use accfuse::prelude::*;
use accfuse::{Extension, ExtensionParameters, FieldParameters, Fp};

/// Defines the prime field `$Name`, whose parameters are `$module::Parameters`.
macro_rules! primes {
    ($($Name:ident $module:ident: $Word:ty, $generator:literal, $modulus:expr;)*) => {$(
        pub mod $module {
            pub enum Parameters {}
        }

        impl FieldParameters for $module::Parameters {
            type Word = $Word;
            const MODULUS: &str = $modulus;
            const GENERATOR: u64 = $generator;
        }

        pub type $Name = Fp<$module::Parameters>;
    )*};
}

macro_rules! extensions {
    ($($Name:ident $module:ident: $Base:ty, $degree:literal, $w:literal;)*) => {$(
        pub mod $module {
            pub enum Parameters {}
        }

        impl ExtensionParameters<$degree> for $module::Parameters {
            type Base = $Base;
            const W: i64 = $w;
        }

        pub type $Name = Extension<$module::Parameters, $degree>;
    )*};
}

primes! {
    P2 p2: u32, 2, "3";
    P31 p31: u32, 7, "2147483647";
    P32 p32: u32, 2, "4294967291";
    P33 p33: u64, 3, "0x10000000F";
    P61 p61: BigWord<2>, 37, "0x1fffffffffffffff";
    P64 p64: u64, 2, "0xffffffffffffffc5";
    P96 p96: BigWord<3>, 11, "0xffffffffffffffffffffffef";
    P160 p160: BigWord<5>, 3, "0xffffffffffffffffffffffffffffffffffffffd1";
    P255 p255: Word256, 2, "0x7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed";
    P256 p256: Word256, 3, "0xfffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f";
    P381 p381: BigWord<12>, 2, "0x1a0111ea397fe69a4b1ba7b6434bacd764774b84f38512bf\
        6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaab";
    P768 p768: BigWord<24>, 3, "0xffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff\
        ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff\
        fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffcc7";

    // It passes Miller and Rabin's test to the bases 2, 3, 5 and 7.
    Composite composite: u32, 11, "3215031751";
    SquareGenerator square_generator: u32, 2, "17";
    ZeroGenerator zero_generator: u32, 34, "17";
}

extensions! {
    P31Squared p31_squared: p31::Parameters, 2, -1;
    P31Cubed p31_cubed: p31::Parameters, 3, 5;
    BabyBear5 baby_bear5: accfuse::parameters::BabyBear, 5, 2;
    KoalaBear8 koala_bear8: accfuse::parameters::KoalaBear, 8, 3;
    P96Squared p96_squared: p96::Parameters, 2, -1;

    WithSquareRoot with_square_root: accfuse::parameters::BabyBear, 4, 9;
    WithCubeRoot with_cube_root: accfuse::parameters::Goldilocks, 3, 8;
    // Every number has a cube root if 3 does not divide `p - 1`.
    WithoutCubeRootsOfUnity without_cube_roots_of_unity: p32::Parameters, 3, 2;
    // This has no root, but is the product of two quadratics.
    WithQuadraticFactors with_quadratic_factors: p31::Parameters, 4, -1;
    OverComposite over_composite: composite::Parameters, 2, 11;
}
