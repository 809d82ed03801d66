//! The suite `bfly4` under criterion.

mod harness;

fn main() -> accfuse_benches::Result<()> {
    harness::run(&accfuse_benches::suites::bfly4::SUITE)
}
