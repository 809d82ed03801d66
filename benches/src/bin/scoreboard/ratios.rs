//! A table for each suite: our time over the peer's.

use accfuse::Backend;
use accfuse_benches::backends::{kind, most_elements};
use accfuse_benches::timing::median_seconds;
use accfuse_benches::{Contest, Result, Row, suites};

use crate::report::{Report, against_goal, time};

pub fn print(report: &mut Report, backend: &Backend) {
    for suite in suites::ALL {
        let note = "Medians of alternating samples. The ratio is our time ÷ the peer's.";
        report.table(suite.name, note, &["Ours", "Peer", "Peer ran on", "Ratio", "Goal", "Met"]);
        for row in (suite.rows)().iter().filter(|row| row.elements <= most_elements(backend)) {
            let name = format!("{}/{}/{}/{} vs {}", kind(backend), suite.name, row.group, row.case, row.peer);
            report.row(&name, || measure(row, backend));
        }
    }
}

fn measure(row: &Row, backend: &Backend) -> Result<Vec<String>> {
    let Contest { ours, peers } = row.prepare(backend)?;
    let (versions, mut sides): (Vec<_>, Vec<_>) = peers.into_iter().unzip();
    sides.push(ours);
    let seconds = median_seconds(&mut sides)?;
    let ours = seconds[versions.len()];
    let (version, peer) =
        versions.into_iter().zip(seconds).min_by(|a, b| a.1.total_cmp(&b.1)).ok_or("no peer")?;
    Ok([[time(ours), time(peer), version.into()], against_goal(ours / peer, row.goal)].concat())
}
