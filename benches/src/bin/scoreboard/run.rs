//! What a run of the scoreboard has measured, as `--save` stores it for `--publish`.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Run {
    /// The instruction set, which tells its figures from those of another run.
    pub label: String,
    /// The machine and the backend, as a list in Markdown.
    pub machine: String,
    pub seconds: f64,
    pub ratios: Vec<Ratio>,
    pub means: Vec<MeanOfRatios>,
    /// The title and the Markdown of each table whose rows have no peer.
    pub tables: Vec<(String, String)>,
}

/// A row against its peer.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ratio {
    pub suite: String,
    pub group: String,
    pub case: String,
    pub peer: String,
    pub our_seconds: f64,
    pub peer_seconds: f64,
    pub goal: Option<f64>,
}

impl Ratio {
    pub fn value(&self) -> f64 {
        self.our_seconds / self.peer_seconds
    }
}

/// At least one row, and the goal of their geometric mean.
#[derive(Serialize, Deserialize)]
pub struct MeanOfRatios {
    pub name: String,
    pub peer: String,
    pub rows: Vec<Ratio>,
    pub goal: Option<f64>,
}

impl MeanOfRatios {
    pub fn value(&self) -> f64 {
        (self.rows.iter().map(|row| row.value().ln()).sum::<f64>() / self.rows.len() as f64).exp()
    }

    pub fn worst(&self) -> &Ratio {
        self.rows.iter().max_by(|a, b| a.value().total_cmp(&b.value())).expect("a mean has a row")
    }
}
