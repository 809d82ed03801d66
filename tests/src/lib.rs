//! The harness of the conformance suite.
//!
//! A test is a function of a [`Subject`], and [`conform!`] runs it in every configuration.
//!
//! | Variable | Effect |
//! |---|---|
//! | `ACCFUSE_REQUIRE_GPU=1` | A GPU test fails, instead of being skipped, when there is no adapter |
//! | `ACCFUSE_GPU_WITHOUT` | Optional features, with commas between, that the configuration `gpu` goes without |
//! | `ACCFUSE_LONG_TESTS=1` | Heavy tests run at full size |
//! | `ACCFUSE_RANDOM_CASES`, `ACCFUSE_RANDOM_SEED` | The number and the seed of random programs |

pub mod config;
mod process;
mod sample;
mod subject;

pub use process::{is_child, run_in_child, scaled, setting};
pub use sample::{Real, Sample, Whole, noise, samples};
pub use subject::{Line, Subject, assert_same};

/// Makes a test `name::configuration` of each `fn name(&Subject)`.
///
/// With `for integers:`, `for floats:`, `for numbers:` or `for primitives:` in front, the functions
/// are generic, and the tests are `name::type::configuration`. `but the interpreter:` leaves out
/// the one configuration that a comparison with the interpreter cannot fail in.
#[macro_export]
macro_rules! conform {
    (for $class:ident: $($name:ident),* $(,)?) => {$(
        mod $name {
            $crate::for_types!($class, $crate::conform, @types $name);
        }
    )*};
    (but the interpreter: $($name:ident),* $(,)?) => {$(
        mod $name {
            $crate::for_configs!($crate::conform, @compiled (super::$name));
        }
    )*};
    (@compiled $test:tt interpreter $($config:ident)*) => {
        $crate::conform!(@tests $test $($config)*);
    };
    (@types $name:ident $($T:ident)*) => {$(
        mod $T {
            $crate::for_configs!($crate::conform, @tests (super::super::$name::<$T>));
        }
    )*};
    (@tests $test:tt $($config:ident)*) => {$(
        #[test]
        fn $config() {
            $crate::config::shared::$config().test($test);
        }
    )*};
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            $crate::for_configs!($crate::conform, @tests (super::$name));
        }
    )*};
}
