//! Prints how accfuse compares with its peers and its goals, as Markdown.

mod cached;
mod closures;
mod figures;
mod gpu;
mod probe;
mod ratios;

use std::process::ExitCode;

use accfuse::Backend;
use accfuse_benches::Result;
use accfuse_benches::backends::if_present;
use accfuse_benches::isa::Isa;
use accfuse_benches::report::{self, Report};
use sysinfo::{CpuRefreshKind, RefreshKind, System};

const USAGE: &str = "usage: scoreboard [--interpreter] [FILTER]...

Runs the rows whose names contain any FILTER, or all of them. For example:
  cpu/tabulate   sequence/i32   2^24   ndarray   figures   growth   gpu/

--interpreter  puts the interpreter in the CPU's place, at small sizes only";

/// The backend that is compared with the peers.
#[derive(Clone, Copy)]
enum Host {
    Cpu,
    Interpreter,
}

impl Host {
    /// A fresh backend, with nothing in its caches and as many threads as the peers have.
    fn open(self) -> Result<Backend> {
        Ok(match self {
            Self::Cpu => Backend::builder().threads(rayon::current_num_threads()).cpu()?,
            Self::Interpreter => Backend::interpreter(),
        })
    }
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let (mut host, mut is_probe, mut words) = (Host::Cpu, false, Vec::new());
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "--interpreter" => host = Host::Interpreter,
            probe::FLAG => is_probe = true,
            option if option.starts_with('-') => return Err(USAGE.into()),
            _ => words.push(argument),
        }
    }
    if is_probe && words.first().is_some_and(|word| word == cached::PROBE) {
        return cached::answer(host, &words[1..]);
    }
    if is_probe {
        return probe::answer(host, &words);
    }

    let (backend, gpu) = (host.open()?, if_present(Backend::gpu())?);
    print_machine(&backend, gpu.as_ref());
    let mut report = Report::new(words);
    ratios::print(&mut report, &backend);
    figures::print(&mut report, host, &backend);
    drop(backend);
    closures::print(&mut report, host, gpu.as_ref());
    cached::print(&mut report, host);
    gpu::print(&mut report, gpu.as_ref());
    report.finish()
}

fn print_machine(backend: &Backend, gpu: Option<&Backend>) {
    let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    println!("# Scoreboard\n");
    println!("- CPU: {}", system.cpus().first().map_or("unknown", |cpu| cpu.brand().trim()));
    println!("- Backend: {}", backend.name());
    let (instructions, threads) = (Isa::of_peers().name(), rayon::current_num_threads());
    println!("- Peers: {instructions}, the better of 1 thread and rayon on {threads}");
    println!("- GPU: {}", gpu.map_or("none", Backend::name));
    if !Isa::suits_libraries() {
        println!(
            "- **Plonky3 and arkworks were not built for {instructions}: ratios against them mean nothing.** \
            Build with `RUSTFLAGS=\"-C target-cpu=native\"`, or with the `target-cpu` of the cap in `ACCFUSE_ISA`."
        );
    }
    if cfg!(debug_assertions) {
        println!("- **Built without `--release`: these timings mean nothing.**");
    }
}
