//! Whole programs, as a user would write them, run unchanged on each backend.

use accfuse_tests::config::shared;
use accfuse_tests::{is_child, run_in_child};

include!(concat!(env!("OUT_DIR"), "/programs.rs"));

/// A program picks its own backend, so it runs in a process whose environment names one.
macro_rules! on_backends {
    ($test:ident = $program:ident: $($(#[$attribute:meta])? $backend:ident)*) => {
        mod $test {
            use super::*;
            $(
                #[test]
                $(#[$attribute])?
                fn $backend() {
                    if is_child() {
                        return $program::run();
                    }
                    shared::$backend().test(|t| {
                        let name = concat!("programs::", stringify!($test), "::", stringify!($backend));
                        if t.executes() {
                            run_in_child(name, &[("ACCFUSE_BACKEND", stringify!($backend))]);
                        }
                    });
                }
            )*
        }
    };
}

on_backends!(collective_operations = collective: interpreter cpu gpu);
on_backends!(core_language = core: interpreter cpu gpu);
on_backends! {
    fourier_transforms = transforms: interpreter cpu #[cfg_attr(not(long_tests), ignore = "a long test")] gpu
}
on_backends!(wide_integers = wide: interpreter cpu gpu);
