//! Writes saved runs into the manual, so that no figure there is copied by hand.
//!
//! A page marks each place for a table with a line `<!-- scoreboard: NAME -->`, and ends it with `<!-- end -->`.

use std::fs;
use std::path::Path;

use accfuse_benches::Result;

use crate::run::Run;
use crate::{chart, tables};

const START: &str = "<!-- scoreboard: ";
const END: &str = "<!-- end -->";
const HEADLINE: [&str; 4] =
    ["Applications", "Provers", "Single field transforms", "Batched field transforms"];

/// Rewrites the pages and the chart of the checkout that is the current folder.
pub fn publish(files: &[String]) -> Result<()> {
    let read = |file: &str| fs::read_to_string(file).map_err(|error| format!("{file}: {error}"));
    let runs =
        files.iter().map(|file| Ok(serde_json::from_str(&read(file)?)?)).collect::<Result<Vec<Run>>>()?;
    if runs.is_empty() {
        return Err("--publish takes the files that --save has written".into());
    }
    // Nothing is written unless all can be.
    let mut outputs = vec![("docs/scoreboard.svg", chart::svg(&runs)?)];
    for page in ["README.md", "docs/performance.md"] {
        outputs.push((page, filled(&read(page)?, |name| section(&runs, name))?));
    }
    outputs.into_iter().try_for_each(|(file, text)| Ok(fs::write(Path::new(file), text)?))
}

fn section(runs: &[Run], name: &str) -> Option<String> {
    let of_each_run = |text: &dyn Fn(&Run) -> Option<String>| {
        let titled = |run: &Run| match runs {
            [_] => text(run),
            _ => Some(format!("With {}:\n\n{}", run.label, text(run)?)),
        };
        Some(runs.iter().map(titled).collect::<Option<Vec<_>>>()?.join("\n\n"))
    };
    match name {
        "headline" => Some(tables::means(runs, |mean| HEADLINE.contains(&&*mean.name))),
        "means" => Some(tables::means(runs, |_| true)),
        "machine" => {
            of_each_run(&|run| Some(format!("{}\n- The run took {:.0} s", run.machine, run.seconds)))
        }
        _ => tables::suite(runs, name).or_else(|| {
            of_each_run(&|run| Some(run.tables.iter().find(|(title, _)| title == name)?.1.clone()))
        }),
    }
}

/// The page, with what `section` gives for each marked place.
fn filled(page: &str, section: impl Fn(&str) -> Option<String>) -> Result<String> {
    let mut parts = page.split(START);
    let first = parts.next().unwrap_or_default().to_string();
    parts.try_fold(first, |page, part| {
        let (name, rest) = part.split_once(" -->").ok_or("a marker is not closed")?;
        let (_, after) = rest.split_once(END).ok_or_else(|| format!("the marker `{name}` has no end"))?;
        let table = section(name).ok_or_else(|| format!("the run has no figures for `{name}`"))?;
        Ok(format!("{page}{START}{name} -->\n{table}\n\n{END}{after}"))
    })
}

#[cfg(test)]
mod tests {
    use super::filled;

    #[test]
    fn only_the_marked_places_change() {
        let page = "a\n<!-- scoreboard: x -->\nold\n<!-- end -->\nb\n";
        let found = filled(page, |name| Some(name.repeat(2))).unwrap();
        assert_eq!(found, "a\n<!-- scoreboard: x -->\nxx\n\n<!-- end -->\nb\n");
        assert!(filled(page, |_| None).is_err());
        assert!(filled("<!-- scoreboard: x -->\ntext", |_| Some(String::new())).is_err());
    }
}
