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

/// Makes tests `type::table::configuration`. After each type come the GPUs that only the long tests run it on.
/// With `never` no GPU runs it, and `cpu_tiny` and `cpu_avx2` are long.
macro_rules! on_types {
    ($tables:tt: $($name:ident = $T:ty => $long:tt),* $(,)?) => {$(
        mod $name {
            use super::*;
            on_types!(@tables $long $T, $tables);
        }
    )*};
    (@tables $long:tt $T:ty, [$($table:ident)*]) => {$(
        mod $table {
            use super::*;
            for_configs!(on_types, @configs $long (|t| tables::$table(t, Width::of::<$T>())));
        }
    )*};
    (@configs $long:tt $test:tt $($config:ident)*) => {
        $(on_types!(@test $long $config $test);)*
    };
    (@test never gpu $test:tt) => {};
    (@test never gpu_tiny $test:tt) => {};
    (@test never cpu_tiny $test:tt) => { conform!(@long cpu_tiny $test); };
    (@test never cpu_avx2 $test:tt) => { conform!(@long cpu_avx2 $test); };
    (@test $long:tt $config:ident $test:tt) => {
        conform!(@test $long $config $test);
    };
}

// `scalar::integers` has the plain operations of these.
on_types! {
    [guarded_forms powers modular]:
    of_u8 = u8 => [gpu], of_i8 = i8 => [gpu gpu_tiny], of_u16 = u16 => [gpu gpu_tiny], of_i16 = i16 => [gpu_tiny],
    of_u32 = u32 => [gpu_tiny], of_i32 = i32 => [gpu], of_u64 = u64 => [gpu], of_i64 = i64 => [gpu_tiny],
}

// Whole and half limbs of a CPU, on both sides of the width at which a GPU divides in loops.
on_types! {
    [plain_forms divisions fixed_operands guarded_forms powers modular]:
    of_int96 = Int96 => [gpu], of_u128 = u128 => [gpu_tiny], of_i128 = i128 => [gpu gpu_tiny],
    of_int160 = Int160 => [gpu_tiny], of_word256 = Word256 => [gpu gpu_tiny],
}

// A software driver takes seconds over each shader of a large width, so a GPU has `large_widths`.
on_types! {
    [plain_forms divisions fixed_operands guarded_forms powers modular]:
    of_word32 = BigWord<1> => never, of_word224 = Word224 => never, of_int512 = Int512 => never,
    of_int1056 = BigInt<33> => never, of_word4096 = BigWord<128> => never,
}

conform!(long on [gpu]: large_widths);

/// From 13 limbs on, a GPU takes the same paths at every width.
fn large_widths(t: &Subject) {
    let widths = [Width::of::<BigInt<13>>(), Width::of::<BigInt<33>>(), Width::of::<BigWord<128>>()];
    for &width in &widths[..accfuse_tests::scaled(1, widths.len())] {
        tables::each_algorithm(t, width);
    }
}
