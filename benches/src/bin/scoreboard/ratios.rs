//! A table for each suite: our time over the peer's.

use accfuse::Backend;
use accfuse_benches::backends::{kind, most_elements};
use accfuse_benches::timing::against_fastest;
use accfuse_benches::{Contest, Result, Row, Suite, suites};

use crate::Sizes;
use crate::report::{Report, against_goal, time};
use crate::run::{MeanOfRatios, Ratio};

/// Prints the tables, and gives their rows and their means.
pub fn print(report: &mut Report, backend: &Backend, sizes: Sizes) -> (Vec<Ratio>, Vec<MeanOfRatios>) {
    let (mut all_ratios, mut means) = (Vec::new(), Vec::new());
    for suite in suites::ALL {
        let note = "Medians of alternating samples. The ratio is our time ÷ the peer's.";
        report.table(suite.name, note, &["Ours", "Peer", "Peer ran on", "Ratio", "Goal", "Met"]);
        let mut rows = (suite.rows)();
        rows.retain(|row| sizes.with_large || !(suite.is_large)(row));
        let mut ratios = vec![None; rows.len()];
        for (row, ratio) in
            rows.iter().zip(&mut ratios).filter(|(row, _)| row.elements <= most_elements(backend))
        {
            let name = format!("{}/{}/{}/{} vs {}", kind(backend), suite.name, row.group, row.case, row.peer);
            report.row(&name, || {
                let (found, version) = measure(suite, row, backend, sizes.times)?;
                let found = ratio.insert(found);
                let times = [time(found.our_seconds), time(found.peer_seconds), version.into()];
                Ok([times, against_goal(found.value(), row.goal)].concat())
            });
        }
        for mean in suite.means {
            let included = rows.iter().zip(&ratios).filter(|(row, _)| (mean.includes)(row));
            // A mean of only the rows that a filter took would mislead.
            if let Some(rows) = included.map(|(_, ratio)| ratio.clone()).collect::<Option<Vec<_>>>() {
                let title = format!("{}: geometric mean of {} rows", mean.name, rows.len());
                let found =
                    MeanOfRatios { name: mean.name.into(), peer: mean.peer.into(), rows, goal: mean.goal };
                report
                    .summary(&title, &[Default::default(), against_goal(found.value(), mean.goal)].concat());
                means.push(found);
            }
        }
        all_ratios.extend(ratios.into_iter().flatten());
    }
    (all_ratios, means)
}

/// The ratio to the peer's fastest version, and the name of that.
fn measure(suite: &Suite, row: &Row, backend: &Backend, times: usize) -> Result<(Ratio, &'static str)> {
    let Contest { mut ours, peers } = row.prepare_for(backend, row.elements * times)?;
    let (versions, mut peers): (Vec<_>, Vec<_>) = peers.into_iter().unzip();
    let (our_seconds, fastest, peer_seconds) = against_fastest(&mut ours, &mut peers)?;
    let [suite, group, case, peer] = [suite.name, row.group, &row.case, row.peer].map(String::from);
    Ok((Ratio { suite, group, case, peer, our_seconds, peer_seconds, goal: row.goal }, versions[fastest]))
}
