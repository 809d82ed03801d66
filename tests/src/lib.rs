//! The harness of the conformance suite.
//!
//! A test is a function of a [`Subject`], and [`conform!`] runs it in every configuration.
//!
//! | Variable | Effect |
//! |---|---|
//! | `ACCFUSE_REQUIRE_GPU=1` | A GPU test fails, instead of being skipped, when there is no adapter |
//! | `ACCFUSE_GPU_WITHOUT` | Optional features, with commas between, that the configuration `gpu` goes without |
//! | `ACCFUSE_LONG_TESTS=1` | Heavy tests run at full size, and on both GPU configurations |
//! | `ACCFUSE_TEST_MPI=1` | With the feature `mpi`, every backend is a cluster of the processes that `mpirun` has started |
//! | `ACCFUSE_TEST_RUNNER` | The emulator in which a test starts its own binary again |
//! | `ACCFUSE_RANDOM_CASES`, `ACCFUSE_RANDOM_SEED` | The number and the seed of random programs |
//! | `ACCFUSE_RANDOM_PARTS` | Cuts the long campaign of random programs into so many parts, of which each seed runs one |

pub mod config;
pub mod job;
pub mod native;
mod process;
mod sample;
mod subject;

pub use process::{CHILD, is_child, run_in_child, scaled, setting};
pub use sample::{Real, Sample, Whole, noise, samples, vector};
pub use subject::{Line, Subject, assert_same, has_gpu};

/// Makes a test `name::configuration` of each `fn name(&Subject)`.
///
/// With `for integers:`, `for floats:`, `for numbers:` or `for primitives:` in front, the functions
/// are generic, and the tests are `name::type::configuration`. `but the interpreter:` leaves out
/// the one configuration that a comparison with the interpreter cannot fail in.
///
/// Most of the suite's time is the software driver's, compiling shaders. So `long on [gpu_tiny]:`,
/// `long on [gpu]:` or `long on [gpu gpu_tiny]:` leaves those configurations to the long tests, and
/// a generic test has only some of its types on each. `cpu_avx512` differs from `cpu` in a few
/// instructions, so it is long too, except in the comparisons with the interpreter.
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
    (long on $long:tt: $($name:ident),* $(,)?) => {$(
        mod $name {
            $crate::conform!(@only_gpus $long);
            $crate::for_configs!($crate::conform, @tests $long (super::$name));
        }
    )*};
    (@only_gpus [$(gpu)? $(gpu_tiny)?]) => {};
    (@compiled $test:tt interpreter $($config:ident)*) => {
        $($crate::conform!(@function $config $test);)*
    };
    (@types $name:ident $($T:ident)*) => {$(
        mod $T {
            $crate::conform!(@type $T (super::super::$name::<$T>));
        }
    )*};
    // Each width and each signedness runs on a GPU. Only 64 bits differ with the device's features.
    (@type i8 $test:tt) => { $crate::for_configs!($crate::conform, @tests [gpu_tiny] $test); };
    (@type u8 $test:tt) => { $crate::for_configs!($crate::conform, @tests [gpu gpu_tiny] $test); };
    (@type i16 $test:tt) => { $crate::for_configs!($crate::conform, @tests [gpu gpu_tiny] $test); };
    (@type u16 $test:tt) => { $crate::for_configs!($crate::conform, @tests [gpu] $test); };
    (@type i32 $test:tt) => { $crate::for_configs!($crate::conform, @tests [gpu_tiny] $test); };
    (@type u32 $test:tt) => { $crate::for_configs!($crate::conform, @tests [gpu] $test); };
    (@type usize $test:tt) => { $crate::for_configs!($crate::conform, @tests [gpu gpu_tiny] $test); };
    (@type $T:ident $test:tt) => { $crate::for_configs!($crate::conform, @tests [] $test); };
    (@tests $long:tt $test:tt $($config:ident)*) => {
        $($crate::conform!(@test $long $config $test);)*
    };
    (@test [gpu $($other:ident)?] gpu $test:tt) => { $crate::conform!(@long gpu $test); };
    (@test [gpu_tiny] gpu_tiny $test:tt) => { $crate::conform!(@long gpu_tiny $test); };
    (@test [gpu gpu_tiny] gpu_tiny $test:tt) => { $crate::conform!(@long gpu_tiny $test); };
    (@test $long:tt cpu_avx512 $test:tt) => { $crate::conform!(@long cpu_avx512 $test); };
    (@test $long:tt $config:ident $test:tt) => { $crate::conform!(@function $config $test); };
    (@long $config:ident $test:tt) => {
        $crate::conform!(@function $config $test #[cfg_attr(not(long_tests), ignore = "a long test")]);
    };
    (@function $config:ident $test:tt $(#[$attribute:meta])?) => {
        #[test]
        $(#[$attribute])?
        fn $config() {
            $crate::config::shared::$config().test($test);
        }
    };
    ($($name:ident),* $(,)?) => {
        $crate::conform!(long on []: $($name),*);
    };
}
