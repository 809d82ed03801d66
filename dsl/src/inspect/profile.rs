//! What each kernel of one call took.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use accfuse_compiler::plan::Plan;
use accfuse_runtime::Cost;

use super::{markup, operation_names};

const HEADINGS: [&str; 7] = ["kernel", "runs", "time", "bytes read", "bytes written", "GB/s", "operations"];

/// The time and the bytes of each kernel of one call, from [`Compiled::profile`](crate::Compiled::profile).
///
/// `{}` prints a table. The text is for people, and may change.
#[derive(Debug, Clone)]
pub struct Profile {
    kernels: Vec<KernelProfile>,
}

/// The totals of one kernel, over all its runs in a call.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KernelProfile {
    /// Its number in the [`Plan`](crate::Plan). Phases that ran as one kernel have that of the first.
    pub number: usize,
    /// The names of the operations that are fused into it, for people.
    pub operations: String,
    /// How often it ran: more than once only in a loop.
    pub runs: u64,
    /// By the wall clock. On a GPU that includes a submission and a wait for each run.
    pub time: Duration,
    /// The size of the arrays that it reads, each counted once a run however much of it is touched.
    pub bytes_read: u64,
    /// The size of the arrays that it writes. What passes between its own passes is not counted.
    pub bytes_written: u64,
}

impl Profile {
    pub(crate) fn new(plan: &Plan, costs: &[Cost]) -> Self {
        let launches =
            BTreeMap::from_iter(plan.all_launches().into_iter().map(|launch| (launch.number, launch)));
        let mut kernels = BTreeMap::new();
        for &Cost { ref numbers, time, bytes_read, bytes_written } in costs {
            let kernel = kernels.entry((numbers.start, numbers.end)).or_insert_with(|| KernelProfile {
                number: numbers.start,
                operations: operation_names(numbers.clone().map(|number| launches[&number])),
                runs: 0,
                time: Duration::ZERO,
                bytes_read: 0,
                bytes_written: 0,
            });
            kernel.runs += 1;
            kernel.time += time;
            kernel.bytes_read += bytes_read;
            kernel.bytes_written += bytes_written;
        }
        Self { kernels: kernels.into_values().collect() }
    }

    /// The kernels that ran, in the order of the plan.
    pub fn kernels(&self) -> &[KernelProfile] {
        &self.kernels
    }

    /// Shows the table in a notebook. evcxr calls it for the last expression of a cell.
    pub fn evcxr_display(&self) {
        markup::display(&markup::table("Profile", &HEADINGS.map(String::from), self.rows().map(Vec::from)));
    }

    fn rows(&self) -> impl Iterator<Item = [String; HEADINGS.len()]> {
        self.kernels.iter().map(
            |KernelProfile { number, operations, runs, time, bytes_read, bytes_written }| {
                let rate = (bytes_read + bytes_written) as f64 / time.as_nanos().max(1) as f64;
                let [runs, read, written] = [runs, bytes_read, bytes_written].map(u64::to_string);
                [
                    number.to_string(),
                    runs,
                    format!("{time:.1?}"),
                    read,
                    written,
                    format!("{rate:.1}"),
                    operations.clone(),
                ]
            },
        )
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = |[number, runs, time, read, written, rate, operations]: [String; 7]| {
            format!("{number:>6} {runs:>7} {time:>9} {read:>14} {written:>14} {rate:>7}  {operations}")
        };
        f.write_str(
            &Vec::from_iter([HEADINGS.map(String::from)].into_iter().chain(self.rows()).map(line)).join("\n"),
        )
    }
}
