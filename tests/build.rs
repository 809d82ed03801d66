//! Wraps each program in `programs/` in a module that a test can run, and switches the long tests on.
//!
//! `include!` refuses a file that opens with `//!`, and `#[path]` would leave its `main` private.

use std::{env, fs, io, path::Path};

const PROGRAMS: [&str; 4] = ["collective", "core", "transforms", "wide"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=programs");
    println!("cargo::rerun-if-env-changed=ACCFUSE_LONG_TESTS");
    println!("cargo::rustc-check-cfg=cfg(long_tests)");
    if env::var("ACCFUSE_LONG_TESTS").is_ok_and(|setting| setting == "1") {
        println!("cargo::rustc-cfg=long_tests");
    }
    let mut modules = String::new();
    for name in PROGRAMS {
        let source = fs::read_to_string(format!("programs/{name}.rs"))?;
        modules += &format!("mod {name} {{ {source}\npub fn run() {{ main().unwrap() }} }}\n");
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("programs.rs"), modules)
}
