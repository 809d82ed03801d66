//! Wraps each program in `programs/` in a module that a test can run.
//!
//! `include!` refuses a file that opens with `//!`, and `#[path]` would leave its `main` private.

use std::{env, fs, io, path::Path};

const PROGRAMS: [&str; 4] = ["collective", "core", "transforms", "wide"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=programs");
    let mut modules = String::new();
    for name in PROGRAMS {
        let source = fs::read_to_string(format!("programs/{name}.rs"))?;
        modules += &format!("mod {name} {{ {source}\npub fn run() {{ main().unwrap() }} }}\n");
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("programs.rs"), modules)
}
