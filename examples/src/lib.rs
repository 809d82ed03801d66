//! Example programs. Start with `cargo run --release --example tour`.
