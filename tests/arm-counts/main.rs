//! Prints the AArch64 instructions that kernels execute for each element, and fails if any has too many.
//!
//! Times under an emulator mean nothing. So this runs itself in `qemu-aarch64`, which logs each block of code that it
//! translates and each that it executes, outside the files that the process has mapped. That leaves the kernels.

mod programs;

use std::collections::HashMap;
use std::process::{Command, ExitCode};

use accfuse::Backend;

const LEN: usize = 4096;

/// Parts the first call, which may fill tables, from the one that counts.
const MARK: &str = "the second call";

fn main() -> ExitCode {
    if let Some(number) = std::env::args().nth(1) {
        let call =
            programs::ALL[number.parse::<usize>().unwrap()].2(&Backend::builder().threads(1).cpu().unwrap());
        call();
        eprintln!("{MARK}");
        call();
        return ExitCode::SUCCESS;
    }
    println!("| Program, on {LEN} elements | Instructions for each | At most |\n|---|---|---|");
    let passes = |(number, (name, most, _)): (usize, &(&str, f64, _))| {
        let count = executed(&log(number)) as f64 / LEN as f64;
        println!("| {name} | {count:.1} | {most} |");
        count > 0.0 && count <= *most
    };
    ExitCode::from(u8::from(
        programs::ALL.iter().enumerate().map(passes).filter(|passes| !passes).count() > 0,
    ))
}

/// The addresses between the files of this process, which the next has too while addresses are not randomised.
fn unmapped() -> String {
    let (mut ranges, mut start) = (Vec::new(), 0);
    let maps = std::fs::read_to_string("/proc/self/maps").expect("this is Linux");
    for line in maps.lines().filter(|line| line.contains(" r-xp ") && line.contains('/')) {
        let mut ends = line.split(['-', ' ']).map(|end| u64::from_str_radix(end, 16).unwrap());
        ranges.push(format!("{start:#x}..{:#x}", ends.next().unwrap() - 1));
        start = ends.next().unwrap();
    }
    format!("{},{start:#x}..{:#x}", ranges.join(","), u64::MAX)
}

fn log(program: usize) -> String {
    let mut qemu = Command::new("qemu-aarch64");
    qemu.args(["-d", "in_asm,exec,nochain", "-dfilter", &unmapped()]);
    let output =
        qemu.arg(std::env::current_exe().unwrap()).arg(program.to_string()).output().expect("qemu starts");
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{}", &log[log.len().saturating_sub(2000)..]);
    log
}

fn executed(log: &str) -> usize {
    let address = |digits| u64::from_str_radix(digits, 16).unwrap();
    let (mut lens, mut block, mut total) = (HashMap::new(), None, 0);
    for line in log.lines() {
        if line == MARK {
            total = 0;
        } else if line.starts_with("IN:") {
            block = None;
        } else if let Some((digits, _)) = line.strip_prefix("0x").and_then(|line| line.split_once(':')) {
            let start = *block.get_or_insert(address(digits));
            lens.insert(start, (address(digits) - start) as usize / 4 + 1);
        } else if line.starts_with("Trace") {
            total += lens[&address(line.split('/').nth(1).unwrap())];
        }
    }
    total
}
