//! Prints the registers, spills and instructions that AMD's shader compiler in Mesa gives the benchmarks, as Markdown.
//!
//! `.ci/platforms amd` runs it. Its arguments are filters of the rows' names.

mod radv;
mod shaders;

use std::process::ExitCode;

use accfuse::{Acc, BabyBear, Bn254Fr, Exp, Field, Goldilocks, Scalar, Stark252, fold_range};
use accfuse_benches::report::{Report, verdict};
use accfuse_benches::{Result, suites};

use shaders::{Compiler, Statistics};

/// Most kernels are the same at any size, so larger rows are shrunk to [`SMALL`]. The suite of transforms keeps its lengths.
const MOST_ELEMENTS: usize = 1 << 16;
const SMALL: usize = 4099;

const CHAIN: u64 = 5;

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let (mut compiler, mut report) = (Compiler::open()?, Report::new(std::env::args().skip(1).collect()));
    println!("# Shaders on {}", compiler.radv.name);

    let note = "The instructions that a product adds to a shader: alone, and in a chain of five that each take the two before.";
    report.table("Products", note, &["Registers", "Alone", "In a chain", "Goal"]);
    report.row("product/BabyBear", || product::<BabyBear>(&mut compiler, None));
    report.row("product/Goldilocks", || product::<Goldilocks>(&mut compiler, Some(60)));
    report.row("product/Stark252", || product::<Stark252>(&mut compiler, None));
    report.row("product/Bn254Fr", || product::<Bn254Fr>(&mut compiler, Some(700)));

    let columns = ["Shaders", "Registers", "Instructions", "Scalar spills", "Spills", "Met"];
    report.table("Benchmarks", "The most in any shader of a row. The goal is no spills to memory.", &columns);
    for suite in suites::ALL {
        for row in (suite.rows)() {
            let elements =
                if row.elements <= MOST_ELEMENTS || suite.name == "fft" { row.elements } else { SMALL };
            report.row(&format!("{}/{}/{}", suite.name, row.group, row.case), || {
                let shaders = compiler.statistics(|backend| row.prepare_for(backend, elements).map(drop))?;
                let most = |count: fn(&Statistics) -> u64| shaders.iter().map(count).max().unwrap_or(0);
                let spills = most(|shader| shader.spills);
                let counts = [
                    most(|shader| shader.registers),
                    most(|shader| shader.instructions),
                    most(|shader| shader.scalar_spills),
                ];
                let counts = [shaders.len() as u64].into_iter().chain(counts).chain([spills]);
                Ok(counts.map(|count| count.to_string()).chain([verdict(spills == 0)]).collect())
            });
        }
    }
    report.finish()
}

/// The products are the step of a loop, so that a shader has one copy of each.
fn product<F: Field>(compiler: &mut Compiler, goal: Option<u64>) -> Result<Vec<String>> {
    let mut chain = |len: u64| {
        let step = |(x, y): (Exp<F>, Exp<F>), _| (0..len).fold((y, x), |(x, y), _| (y, x * y));
        let program =
            |(x, steps): (Acc<(F, F)>, Scalar<usize>)| x.map(|pair| fold_range(0, steps.get(), pair, step));
        compiler.statistics(|backend| Ok(backend.run1(program).map(drop)?)).map(|shaders| shaders[0])
    };
    let [none, one, many] = [chain(0)?, chain(1)?, chain(CHAIN)?];
    let counts =
        [one.instructions - none.instructions, (many.instructions - none.instructions).div_ceil(CHAIN)];
    let cell = |count: u64| {
        if goal.is_some_and(|goal| count > goal) { format!("**{count}**") } else { count.to_string() }
    };
    Ok(vec![
        many.registers.to_string(),
        cell(counts[0]),
        cell(counts[1]),
        goal.map(|goal| format!("≤ {goal}")).unwrap_or_default(),
    ])
}
