//! The hash of a crate's sources. **Internal: no part of this API is stable.** Use `accfuse`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use proc_macro::{Literal, TokenStream, TokenTree};
use walkdir::WalkDir;

/// A `u64` that changes with any file in the `src` of the crate that calls it. Those files are its
/// modules, so cargo builds it again when one changes, and no build script is needed.
#[proc_macro]
pub fn source_hash(_: TokenStream) -> TokenStream {
    let package = std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo names the package");
    let mut hasher = DefaultHasher::new();
    for entry in WalkDir::new(Path::new(&package).join("src")).follow_links(true).sort_by_file_name() {
        let file = entry.ok().filter(|entry| entry.path().extension().is_some_and(|end| end == "rs"));
        file.map(|file| std::fs::read(file.path()).expect("a source can be read")).hash(&mut hasher);
    }
    TokenTree::from(Literal::u64_suffixed(hasher.finish())).into()
}
