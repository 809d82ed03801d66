//! The suite `gradients` under criterion.

mod harness;

fn main() -> accfuse_benches::Result<()> {
    harness::run(&accfuse_benches::suites::gradients::SUITE)
}
