//! The suite `compute` under criterion.

mod harness;

fn main() -> accfuse_benches::Result<()> {
    harness::run(&accfuse_benches::suites::compute::SUITE)
}
