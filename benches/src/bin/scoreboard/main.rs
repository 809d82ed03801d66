//! Prints how accfuse compares with its peers and its goals, as Markdown.

mod cached;
mod chart;
mod closures;
mod figures;
mod gpu;
mod probe;
mod publish;
mod ratios;
mod run;
mod tables;

use std::process::ExitCode;
use std::time::Instant;

use accfuse::Backend;
use accfuse_benches::Result;
use accfuse_benches::backends::if_present;
use accfuse_benches::isa::Isa;
use accfuse_benches::report::{self, Report};
use sysinfo::{CpuRefreshKind, RefreshKind, System};

const USAGE: &str = "usage: scoreboard [--large] [--times N] [--interpreter] [--save FILE] [FILTER]...
       scoreboard --publish FILE...

Runs the rows whose names contain any FILTER, or all of them. For example:
  cpu/tabulate   sequence/i32   2^24   ndarray   figures   growth   gpu/

--large        also runs the largest sizes
--times N      gives the rows that have a peer about N times their elements
--interpreter  puts the interpreter in the CPU's place, at small sizes only
--save FILE    stores the figures
--publish      measures nothing, but writes stored figures into README.md and docs/, side by side";

/// The backend that is compared with the peers.
#[derive(Clone, Copy)]
enum Host {
    Cpu,
    Interpreter,
}

/// Which rows run, and at what multiple of their usual size.
#[derive(Clone, Copy)]
struct Sizes {
    with_large: bool,
    times: usize,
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
    let (mut sizes, mut file, mut arguments) =
        (Sizes { with_large: false, times: 1 }, None, std::env::args().skip(1));
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--interpreter" => host = Host::Interpreter,
            "--large" => sizes.with_large = true,
            "--times" => {
                sizes.times = arguments.next().and_then(|n| n.parse().ok()).filter(|&n| n > 0).ok_or(USAGE)?
            }
            "--save" => file = Some(arguments.next().ok_or(USAGE)?),
            "--publish" => return publish::publish(&Vec::from_iter(arguments)),
            probe::FLAG => is_probe = true,
            option if option.starts_with('-') => return Err(USAGE.into()),
            _ => words.push(argument),
        }
    }
    if file.is_some() && (sizes.times != 1 || matches!(host, Host::Interpreter)) {
        return Err(
            "--save stores figures for the manual, so it goes with neither --times nor --interpreter".into(),
        );
    }
    if is_probe && words.first().is_some_and(|word| word == cached::PROBE) {
        return cached::answer(host, &words[1..]);
    }
    if is_probe {
        return probe::answer(host, &words);
    }

    let (start, backend, gpu) = (Instant::now(), host.open()?, if_present(Backend::gpu())?);
    let machine = machine(&backend, gpu.as_ref());
    println!("# Scoreboard\n\n{machine}");
    let mut report = Report::new(words);
    let (ratios, means) = ratios::print(&mut report, &backend, sizes);
    // The manual has these in a compact form of its own.
    report.take_tables();
    figures::print(&mut report, host, &backend, sizes.with_large);
    drop(backend);
    closures::print(&mut report, host, gpu.as_ref());
    cached::print(&mut report, host);
    let tables = report.take_tables();
    gpu::print(&mut report, gpu.as_ref(), sizes.with_large);
    report.finish()?;

    let (label, seconds) = (Isa::of_peers().name().into(), start.elapsed().as_secs_f64());
    println!("\nThe run took {seconds:.0} s.");
    let run = run::Run { label, machine, seconds, ratios, means, tables };
    file.map_or(Ok(()), |file| Ok(std::fs::write(file, serde_json::to_string(&run)?)?))
}

/// A list in Markdown.
fn machine(backend: &Backend, gpu: Option<&Backend>) -> String {
    let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let (instructions, threads) = (Isa::of_peers().name(), rayon::current_num_threads());
    let mut lines = vec![
        format!("- CPU: {}", system.cpus().first().map_or("unknown", |cpu| cpu.brand().trim())),
        format!("- Backend: {}", backend.name()),
        format!("- Peers: {instructions}, the better of 1 thread and rayon on {threads}"),
        format!("- GPU: {}", gpu.map_or("none", Backend::name)),
    ];
    if !Isa::suits_libraries() {
        lines.push(format!(
            "- **Plonky3, arkworks and `wide` were not built for {instructions}: ratios against them mean nothing.** \
            Build with `RUSTFLAGS=\"-C target-cpu=native\"`, or with the `target-cpu` of the cap in `ACCFUSE_ISA`."
        ));
    }
    if cfg!(debug_assertions) {
        lines.push("- **Built without `--release`: these timings mean nothing.**".into());
    }
    lines.join("\n")
}
