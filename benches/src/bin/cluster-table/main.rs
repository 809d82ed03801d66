//! Prints how several processes with a thread each compare with one that has as many threads, as Markdown.

mod rows;

use std::process::{Command, ExitCode};

use accfuse::Backend;
use accfuse_benches::Result;
use accfuse_benches::report::{Report, against_goal, time};
use accfuse_benches::timing::median;
use accfuse_cluster::Cluster;

use rows::{Figures, ROWS, Row};

const USAGE: &str = "usage: cluster-table [--processes N] [FILTER]...

Runs the rows whose names contain any FILTER, or all of them, on 2 processes or else N. It starts `mpirun` itself.
With more processes than cores it runs each once, and only the bytes and the memory mean anything.";

const NOTE: &str = "Each side is a new job, and the sides take turns. Memory is the rise of the greatest resident set, \
                    ÷ a process's share of the arguments and results. The bytes are the most that one process sends in a call.";
const COLUMNS: [&str; 8] = ["One process", "Several", "Ratio", "Goal", "Met", "Memory", "Met", "Bytes sent"];
/// The first word of a process that runs one side of a row.
const SIDE: &str = "--side";
const ROUNDS: usize = 5;
const MOST_MEMORY: f64 = 2.5;

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let (processes, filters) = match &words[..] {
        [flag, name, threads] if flag == SIDE => return side(name, threads.parse()?),
        [flag, count, filters @ ..] if flag == "--processes" => (count.parse()?, filters),
        filters if filters.iter().any(|word| word.starts_with('-')) => return Err(USAGE.into()),
        filters => (2, filters),
    };
    let mut report = Report::new(filters.into());
    report.table(&format!("{processes} processes"), NOTE, &COLUMNS);
    ROWS.iter().for_each(|row| report.row(row.name, || compare(row, processes)));
    report.finish()
}

fn compare(row: &Row, processes: usize) -> Result<Vec<String>> {
    let (program, count) = (std::env::current_exe()?, processes.to_string());
    let (mut one, mut several) = (Command::new(&program), Command::new("mpirun"));
    one.args([SIDE, row.name, &count]);
    several.args(["--oversubscribe", "-n", &count]).arg(&program).args([SIDE, row.name, "0"]);
    let has_cores = processes <= std::thread::available_parallelism()?.get();
    let round = |_| Ok([ask(&mut one)?, ask(&mut several)?]);
    let rounds = (0..if has_cores { ROUNDS } else { 1 }).map(round).collect::<Result<Vec<_>>>()?;
    if let Some([one, several]) = rounds.iter().find(|[one, several]| one.digest != several.digest) {
        return Err(format!("the results have the digests {} and {}", one.digest, several.digest).into());
    }
    let of = |side: usize, figure: fn(&Figures) -> f64| {
        median(rounds.iter().map(|round| figure(&round[side])).collect())
    };
    let [one, several] = [0, 1].map(|side| of(side, |figures| figures.seconds));
    let times = has_cores
        .then(|| [&[time(one), time(several)][..], &against_goal(several / one, Some(row.goal))].concat());
    let [memory, _, met] =
        against_goal(of(1, |figures| figures.held) * processes as f64 / row.data as f64, Some(MOST_MEMORY));
    Ok([
        times.unwrap_or(vec![String::new(); 5]),
        vec![memory, met, of(1, |figures| figures.sent).to_string()],
    ]
    .concat())
}

/// The greatest figures of the processes of a job. Each prints a line.
fn ask(command: &mut Command) -> Result<Figures> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr)).into());
    }
    let mut most = Figures::default();
    for line in String::from_utf8(output.stdout)?.lines() {
        let [seconds, held, sent, digest] = Vec::from_iter(line.split(' '))[..] else {
            return Err(line.into());
        };
        if !most.digest.is_empty() && most.digest != digest {
            return Err("the processes of one job have different results".into());
        }
        most = Figures {
            seconds: most.seconds.max(seconds.parse()?),
            held: most.held.max(held.parse()?),
            sent: most.sent.max(sent.parse()?),
            digest: digest.into(),
        };
    }
    Ok(most)
}

/// Runs a row with so many threads, or with none as a process of a cluster.
fn side(name: &str, threads: usize) -> Result<()> {
    let row = ROWS.iter().find(|row| row.name == name).ok_or("there is no such row")?;
    let local = Backend::builder().threads(threads.max(1)).cpu()?;
    let cluster = (threads == 0).then(|| Cluster::mpi(local.clone())).transpose()?;
    let sent = || cluster.as_ref().map_or(0, Cluster::bytes_sent);
    let Figures { seconds, held, sent, digest } =
        (row.run)(cluster.as_ref().map_or(&local, Cluster::backend), &sent)?;
    println!("{seconds} {held} {sent} {digest}");
    Ok(())
}
