//! The GPU table as its user runs it, with or without the peers' tools.

use std::process::Command;

use accfuse::Backend;
use accfuse_benches::backends::{if_present, is_software_gpu};

const ROWS: usize = 87;
const OURS: usize = 1;
const PEERS_TIME: usize = 3;
const RATIO: usize = 4;
const WITNESSES: usize = 7;

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpu-table"));
    // A test must not depend on CUDA, nor wait for its compiler.
    command.args(arguments).envs([("NVCC", "absent-nvcc"), ("PYTHON", "absent-python")]);
    command
}

/// The cells of each row, beginning with its name.
fn table(command: &mut Command) -> Vec<Vec<String>> {
    let output = command.output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    let cells = |line: &str| line.split('|').skip(1).map(|cell| cell.trim().to_owned()).collect();
    text.lines().filter(|line| line.starts_with("| `")).map(cells).collect()
}

fn gpu() -> Option<Backend> {
    let gpu = if_present(Backend::gpu()).unwrap();
    let is_required = std::env::var("ACCFUSE_REQUIRE_GPU").is_ok_and(|setting| setting == "1");
    assert!(gpu.is_some() || !is_required, "a GPU is required, but there is no adapter");
    gpu
}

#[test]
fn every_row_agrees_with_rust_at_small_sizes() {
    let Some(gpu) = gpu() else { return };
    let has_compiler = Command::new("c++").arg("--version").output().is_ok();
    let rows = table(command(&["--small"]).env_remove("CXX"));
    assert_eq!(rows.len(), ROWS);
    for row in rows {
        assert!(row[WITNESSES].starts_with("Rust") && row[RATIO].is_empty(), "{row:?}");
        let is_by_hand = row[0].starts_with("`products/") || row[0].starts_with("`transform/");
        if is_by_hand && has_compiler && is_software_gpu(&gpu) {
            assert_eq!(row[WITNESSES], "Rust, CUDA C on the host", "{row:?}");
        }
    }
}

#[test]
fn a_missing_peer_is_named_in_its_row() {
    let Some(_) = gpu() else { return };
    let rows = table(command(&["--small", "products/BabyBear"]).env("CXX", "absent-c++"));
    assert!(rows[0][PEERS_TIME].starts_with("missing: cannot run `absent-"), "{rows:?}");
    assert_eq!(rows[0][WITNESSES], "Rust");
}

#[test]
fn nothing_is_timed_without_hardware() {
    let mut runs = vec![table(command(&[]).env("WGPU_BACKEND", "noop"))];
    if gpu().is_some_and(|gpu| is_software_gpu(&gpu)) {
        runs.push(table(&mut command(&[])));
    }
    for rows in runs {
        assert_eq!(rows.len(), ROWS);
        assert!(rows.iter().all(|row| row[OURS] == "not measured on hardware" && row[RATIO].is_empty()));
    }
}

#[test]
fn bad_arguments_are_refused() {
    for (argument, message) in [("--fast", "usage: gpu-table"), ("no such row", "no row's name contains")] {
        let output = command(&[argument]).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(message));
    }
}
