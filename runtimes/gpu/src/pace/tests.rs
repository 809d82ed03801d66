//! Runs launches on a simulated device, whose time for each unit the test chooses.

use super::*;

const WATCHDOG_SECONDS: f64 = 2.0;

/// What a submission and a wait take by themselves.
const OVERHEAD_SECONDS: f64 = 1e-4;

const WORKLOAD: Workload = Workload { units: (1 << 24) + 5, units_per_group: 256, unit_len: 1 };

/// A closure of 40 operations with a loop, as the compiler estimates it.
const LOOPING: Estimate = Estimate { operations: 40 << 13, varies: true };

/// The time of each slice. `seconds` gives that of a range of units.
fn launch(pace: &Pace, arguments: &[u64], seconds: impl Fn(Range<u64>) -> f64) -> Vec<f64> {
    let mut slicer = Slicer::new(pace, WORKLOAD, arguments, TimeSlice::USUAL);
    if !slicer.needs_timing() {
        return vec![seconds(slicer.next)];
    }
    let (mut times, mut done) = (Vec::new(), 0);
    while !slicer.next.is_empty() {
        assert_eq!((slicer.next.start, done % WORKLOAD.units_per_group), (done, 0));
        let time = OVERHEAD_SECONDS + seconds(slicer.next.clone());
        done = slicer.next.end;
        times.push(time);
        slicer.took(time);
    }
    assert_eq!(done, WORKLOAD.units);
    times
}

fn each(seconds: f64) -> impl Fn(Range<u64>) -> f64 {
    move |units| (units.end - units.start) as f64 * seconds
}

#[track_caller]
fn assert_survives(times: &[f64]) {
    assert!(times.iter().all(|&time| time < WATCHDOG_SECONDS / 2.0), "{times:?}");
}

#[test]
fn a_cheap_kernel_is_never_cut() {
    let pace = Pace::new(Estimate { operations: 30, varies: false });
    assert_eq!(launch(&pace, &[], each(1e-11)).len(), 1);
}

#[test]
fn a_costly_kernel_survives_in_few_slices() {
    // The device is three times as slow as assumed, and then thirty times as fast.
    for speed in [ASSUMED_SPEED / 3.0, ASSUMED_SPEED * 30.0] {
        let pace = Pace::new(Estimate { operations: 200_000, varies: false });
        for _ in 0..2 {
            let times = launch(&pace, &[], each(200_000.0 / speed));
            assert_survives(&times);
            assert!(times.len() as f64 <= 5.0 + times.iter().sum::<f64>() / 0.2, "{} slices", times.len());
        }
    }
}

#[test]
fn a_kernel_that_proves_cheap_is_cut_once() {
    let pace = Pace::new(LOOPING);
    assert!((2..10).contains(&launch(&pace, &[10], each(1e-10)).len()));
    assert_eq!(launch(&pace, &[10], each(1e-10)).len(), 1);
}

#[test]
fn other_arguments_may_mean_longer_loops() {
    let pace = Pace::new(LOOPING);
    launch(&pace, &[10], each(1e-10));
    assert_survives(&launch(&pace, &[1_000_000], each(1e-5)));
}

#[test]
fn slices_follow_data_that_get_harder_from_call_to_call() {
    let pace = Pace::new(LOOPING);
    for call in 0..150 {
        assert_survives(&launch(&pace, &[], each(1e-11 * 1.1f64.powi(call))));
    }
}

#[test]
fn a_cheap_end_does_not_hide_a_costly_start() {
    let pace = Pace::new(LOOPING);
    let seconds = |units: Range<u64>| each(1e-5)(units.start.min(1 << 20)..units.end.min(1 << 20));
    for _ in 0..2 {
        assert_survives(&launch(&pace, &[], seconds));
    }
}

#[test]
fn slices_follow_a_cost_that_rises() {
    let cost_up_to = |unit: u64| 1e-12 * (unit as f64).powi(2);
    assert_survives(&launch(&Pace::new(LOOPING), &[], |units| {
        cost_up_to(units.end) - cost_up_to(units.start)
    }));
}
