//! Wide integers, and the overflow and modular arithmetic that every width has.
//!
//! Backends are compared with definitions on `num-bigint`'s integers, and `host` compares those
//! definitions with Rust's own integers.

mod arrays;
mod branches;
mod casts;
mod host;
mod kernel;
mod operands;
mod operations;
mod range;
mod tables;

use accfuse::{BigInt, BigWord, Int96, Int160, Int512, Word224, Word256};
use accfuse_tests::{Subject, conform, for_configs};

use kernel::Width;

/// Makes tests `type::table::configuration`.
macro_rules! on_types {
    ($reach:ident $tables:tt: $($name:ident = $T:ty),* $(,)?) => {$(
        mod $name {
            use super::*;
            on_types!(@tables $reach $T, $tables);
        }
    )*};
    (@tables $reach:ident $T:ty, [$($table:ident)*]) => {$(
        mod $table {
            use super::*;
            for_configs!(on_types, @configs $reach $T, $table);
        }
    )*};
    (@configs $reach:ident $T:ty, $table:ident $($config:ident)*) => {
        $(on_types!(@test $reach $config $T, $table);)*
    };
    (@test except_gpu gpu $($rest:tt)*) => {};
    (@test except_gpu gpu_tiny $($rest:tt)*) => {};
    (@test $reach:ident $config:ident $T:ty, $table:ident) => {
        #[test]
        fn $config() {
            accfuse_tests::config::shared::$config().test(|t| tables::$table(t, Width::of::<$T>()));
        }
    };
}

// `scalar::integers` has the plain operations of these.
on_types! {
    everywhere [guarded_forms powers modular]:
    of_u8 = u8, of_i8 = i8, of_u16 = u16, of_i16 = i16, of_u32 = u32, of_i32 = i32, of_u64 = u64, of_i64 = i64,
}

// Whole and half limbs of a CPU, on both sides of the width at which a GPU divides in loops.
on_types! {
    everywhere [plain_forms divisions fixed_operands guarded_forms powers modular]:
    of_int96 = Int96, of_u128 = u128, of_i128 = i128, of_int160 = Int160, of_word256 = Word256,
}

// A software driver takes seconds over each shader of a large width, so a GPU has `large_widths`.
on_types! {
    except_gpu [plain_forms divisions fixed_operands guarded_forms powers modular]:
    of_word32 = BigWord<1>, of_word224 = Word224, of_int512 = Int512, of_int1056 = BigInt<33>,
    of_word4096 = BigWord<128>,
}

conform!(large_widths);

/// From 13 limbs on, a GPU takes the same paths at every width.
fn large_widths(t: &Subject) {
    let widths = [Width::of::<BigInt<13>>(), Width::of::<BigInt<33>>(), Width::of::<BigWord<128>>()];
    for &width in &widths[..accfuse_tests::scaled(1, widths.len())] {
        tables::each_algorithm(t, width);
    }
}
