//! The compiler's messages for the mistakes that `docs/guide.md` lists.
//!
//! After a change to one, run this with `TRYBUILD=overwrite` and read the difference.

use std::fs;

#[test]
fn messages_are_as_recorded() {
    trybuild::TestCases::new().compile_fail("cases/*.rs");
}

/// The compiler quotes the standard library only where the component `rust-src` is installed.
#[test]
fn no_message_points_into_the_standard_library() {
    let paths = fs::read_dir("cases").unwrap().map(|entry| entry.unwrap().path());
    let records = Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|end| end == "stderr")));
    assert!(!records.is_empty());
    for path in records {
        assert!(!fs::read_to_string(&path).unwrap().contains("$RUST"), "{}", path.display());
    }
}
