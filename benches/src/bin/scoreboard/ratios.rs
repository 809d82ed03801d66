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
        let rows = (suite.rows)();
        let mut ratios = vec![None; rows.len()];
        for (row, ratio) in
            rows.iter().zip(&mut ratios).filter(|(row, _)| row.elements <= most_elements(backend))
        {
            let name = format!("{}/{}/{}/{} vs {}", kind(backend), suite.name, row.group, row.case, row.peer);
            report.row(&name, || {
                let (ours, peer, version) = measure(row, backend)?;
                *ratio = Some(ours / peer);
                Ok([[time(ours), time(peer), version.into()], against_goal(ours / peer, row.goal)].concat())
            });
        }
        for mean in suite.means {
            let included = rows.iter().zip(&ratios).filter(|(row, _)| (mean.includes)(row));
            // The goal is for all its rows, so a mean of some would mislead.
            if let Some(ratios) = included.map(|(_, &ratio)| ratio).collect::<Option<Vec<_>>>() {
                let name = format!("Geometric mean of the {} {}", ratios.len(), mean.name);
                let cells = against_goal(geometric_mean(&ratios), Some(mean.goal));
                report.summary(&name, &[Default::default(), cells].concat());
            }
        }
    }
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// Our seconds, and the seconds and the name of the peer's fastest version.
fn measure(row: &Row, backend: &Backend) -> Result<(f64, f64, &'static str)> {
    let Contest { ours, peers } = row.prepare(backend)?;
    let (versions, mut sides): (Vec<_>, Vec<_>) = peers.into_iter().unzip();
    sides.push(ours);
    let seconds = median_seconds(&mut sides)?;
    let ours = seconds[versions.len()];
    let (version, peer) =
        versions.into_iter().zip(seconds).min_by(|a, b| a.1.total_cmp(&b.1)).ok_or("no peer")?;
    Ok((ours, peer, version))
}
