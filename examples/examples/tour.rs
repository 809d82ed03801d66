//! Prices a portfolio of four million call options with Black–Scholes, and totals it.
//!
//! `cargo run --release --example tour`, or with `-- 10000` for another number of options.

use std::error::Error;
use std::f32::consts::FRAC_1_SQRT_2;
use std::hint::black_box;
use std::time::{Duration, Instant};

use accfuse::prelude::*;
use rayon::prelude::*;

const VOLATILITY: f32 = 0.3;

/// The price and the delta of one option. It runs once, to record what it does to an `Exp`.
fn black_scholes(spot: Exp<f32>, strike: Exp<f32>, years: Exp<f32>, rate: Exp<f32>) -> (Exp<f32>, Exp<f32>) {
    let normal_cdf = |x: Exp<f32>| (x * -FRAC_1_SQRT_2).erfc() * 0.5;
    let spread = years.sqrt() * VOLATILITY;
    let d1 = ((spot / strike).ln() + rate * years) / spread + spread * 0.5;
    let delta = normal_cdf(d1);
    (spot * delta - strike * (-rate * years).exp() * normal_cdf(d1 - spread), delta)
}

/// The same in plain Rust.
fn plain_black_scholes(spot: f32, strike: f32, years: f32, rate: f32) -> (f32, f32) {
    let normal_cdf = |x: f32| libm::erfcf(x * -FRAC_1_SQRT_2) * 0.5;
    let spread = years.sqrt() * VOLATILITY;
    let d1 = ((spot / strike).ln() + rate * years) / spread + spread * 0.5;
    let delta = normal_cdf(d1);
    (spot * delta - strike * (-rate * years).exp() * normal_cdf(d1 - spread), delta)
}

fn main() -> Result<(), Box<dyn Error>> {
    let count = std::env::args().nth(1).map_or(Ok(4_000_000), |count| count.parse())?;
    let rate = 0.04;
    let spots = scattered(count, 80.0, 120.0, 2.0);
    let strikes = scattered(count, 60.0, 140.0, 3.0);
    let years = scattered(count, 0.1, 3.0, 5.0);

    let backend = Backend::auto()?;
    println!("Pricing {count} options on {}\n", backend.name());

    // A map and two folds as written; the compiler fuses them into one pass, and never stores the deltas.
    let start = Instant::now();
    let portfolio =
        backend.run1(|(spots, strikes, years, rate): (Acc<f32>, Acc<f32>, Acc<f32>, Scalar<f32>)| {
            let (prices, deltas) =
                spots.zip_with3(&strikes, &years, |s, k, t| black_scholes(s, k, t, rate.get())).unzip();
            (prices.sum(), deltas.sum(), prices)
        })?;
    println!("Compiled in {:.1?} to this plan:\n{}\n", start.elapsed(), portfolio.plan());

    // The prices stay on the backend until they are read.
    let run = || -> accfuse::Result<_> {
        let (value, delta, prices) = portfolio.call((&spots, &strikes, &years, rate))?;
        Ok((value.value()?, delta.value()?, prices))
    };
    let (value, delta, prices) = run()?;
    println!("Portfolio value {value:.0}, delta {delta:.0}");

    let (spots, strikes, years) = (spots.as_slice()?, strikes.as_slice()?, years.as_slice()?);
    let plain_option = |(i, price): (usize, &mut f32)| {
        let priced = plain_black_scholes(spots[i], strikes[i], years[i], rate);
        *price = priced.0;
        (f64::from(priced.0), f64::from(priced.1))
    };
    let add = |a: (f64, f64), b: (f64, f64)| (a.0 + b.0, a.1 + b.1);
    let plain_loop =
        |prices: &mut [f32]| prices.iter_mut().enumerate().map(plain_option).fold((0.0, 0.0), add);
    let rayon_loop =
        |prices: &mut [f32]| prices.par_iter_mut().enumerate().map(plain_option).reduce(|| (0.0, 0.0), add);

    let mut plain_prices = vec![0.0; count];
    let (plain_value, plain_delta) = plain_loop(&mut plain_prices);
    let close = |ours: f32, plain: f64| (f64::from(ours) - plain).abs() <= 1e-3 + 1e-4 * plain.abs();
    let prices_agree = prices.as_slice()?.iter().zip(&plain_prices).all(|(&a, &b)| close(a, b.into()));
    if !(prices_agree && close(value, plain_value) && close(delta, plain_delta)) {
        return Err("the results differ from plain Rust's".into());
    }
    println!("Every price and both totals agree with plain Rust, to 0.001 + 0.01%\n");
    drop(prices);

    let ours = median_time(run)?;
    let one_thread = median_time(|| Ok(plain_loop(&mut plain_prices)))?;
    let all_threads = median_time(|| Ok(rayon_loop(&mut plain_prices)))?;
    println!("{ours:>9.2?}  accfuse on {}", backend.name());
    println!("{one_thread:>9.2?}  plain Rust loop on 1 thread");
    println!("{all_threads:>9.2?}  plain Rust loop with rayon on {} threads", rayon::current_num_threads());
    Ok(())
}

/// Quasi-random values from `low` to `high`: the fractional parts of the multiples of a prime's square root.
fn scattered(count: usize, low: f32, high: f32, prime: f64) -> Array<f32> {
    (0..count).map(|i| low + (high - low) * (i as f64 * prime.sqrt()).fract() as f32).collect()
}

fn median_time<R>(mut run: impl FnMut() -> accfuse::Result<R>) -> accfuse::Result<Duration> {
    let mut times = [Duration::ZERO; 5];
    for time in &mut times {
        let start = Instant::now();
        black_box(run()?);
        *time = start.elapsed();
    }
    times.sort();
    Ok(times[2])
}
