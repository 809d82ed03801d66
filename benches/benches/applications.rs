//! The suite `applications` under criterion.

mod harness;

fn main() -> accfuse_benches::Result<()> {
    harness::run(&accfuse_benches::suites::applications::SUITE)
}
