//! Measurements in a child process, since the peak of a resident set never falls.

use std::ops::{Add, Mul};
use std::process::Command;
use std::time::Instant;

use accfuse::{Acc, Backend};
use accfuse_benches::memory::resident_bytes;
use accfuse_benches::programs::{chain, chain_element};
use accfuse_benches::suites::fusion::close;
use accfuse_benches::suites::random;
use accfuse_benches::timing::median;
use accfuse_benches::{Result, check_elements};

use crate::Host;

/// Makes the scoreboard the child.
pub const FLAG: &str = "--probe";
const CHILDREN: usize = 3;

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub bytes: f64,
}

/// The median cost of a probe over a few children.
pub fn ask(host: Host, probe: &str, size: usize) -> Result<Cost> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([FLAG, probe, &size.to_string()]);
    command.args(matches!(host, Host::Interpreter).then_some("--interpreter"));
    let (mut times, mut sizes) = (Vec::new(), Vec::new());
    for _ in 0..CHILDREN {
        let output = command.output()?;
        if !output.status.success() {
            return Err(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr)).into());
        }
        let text = String::from_utf8(output.stdout)?;
        let (seconds, bytes) = text.trim().split_once(' ').ok_or("the probe gave no figures")?;
        times.push(seconds.parse()?);
        sizes.push(bytes.parse()?);
    }
    Ok(Cost { seconds: median(times), bytes: median(sizes) })
}

/// The child's side of [`ask`].
pub fn answer(host: Host, words: &[String]) -> Result<()> {
    let [probe, size] = words else { return Err("a probe takes a name and a size".into()) };
    let (backend, size) = (host.open()?, size.parse()?);
    let cost = match probe.as_str() {
        "chain" => run_chain(&backend, size),
        "maps" => compile(&backend, size, |x| (0..size).fold(x, |x, k| x.map(|v| operation(v, k)))),
        "closure" => compile(&backend, size, |x| x.map(|v| (0..size).fold(v, operation))),
        _ => Err(format!("there is no probe `{probe}`").into()),
    }?;
    println!("{} {}", cost.seconds, cost.bytes);
    Ok(())
}

fn run_chain(backend: &Backend, n: usize) -> Result<Cost> {
    let (program, x) = (backend.run1(chain)?, random::<f32>(n, 1));
    let start = Instant::now();
    let result = program.call(&x)?;
    result.wait()?;
    let cost = Cost { seconds: start.elapsed().as_secs_f64(), bytes: resident_bytes("VmHWM:")? };
    let expected: Vec<_> = x.as_slice()?.iter().copied().map(chain_element).collect();
    check_elements(result.as_slice()?, &expected, close)?;
    Ok(cost)
}

fn compile(backend: &Backend, operations: usize, f: impl FnOnce(Acc<f32>) -> Acc<f32>) -> Result<Cost> {
    let x = random::<f32>(16, 1);
    // Pages in the compiler's own code, a fixed cost that would flatter the first step.
    backend.run1(chain)?.call(&x)?.wait()?;
    let (before, start) = (resident_bytes("VmRSS:")?, Instant::now());
    let program = backend.run1(f)?;
    let result = program.call(&x)?;
    result.wait()?;
    let cost = Cost { seconds: start.elapsed().as_secs_f64(), bytes: resident_bytes("VmHWM:")? - before };
    let expected: Vec<_> = x.as_slice()?.iter().map(|&v| (0..operations).fold(v, operation)).collect();
    check_elements(result.as_slice()?, &expected, |a, b| a == b && a.is_finite())?;
    Ok(cost)
}

/// Operation `k` of a long program, on a float or on a traced one. Each has a constant of its own and
/// rounds, so none can be merged; the factors lie either side of 1 in turn, so nothing overflows.
fn operation<V: Add<f32, Output = V> + Mul<f32, Output = V>>(value: V, k: usize) -> V {
    let small = (k + 1) as f32 * f32::EPSILON;
    match k % 4 {
        0 => value * (1.0 + small),
        2 => value * (1.0 - small),
        _ => value + small,
    }
}
