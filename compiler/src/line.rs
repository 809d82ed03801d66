//! The source lines and the names of a user's operations, which errors and plans quote.
//!
//! Those that come from a file or from another process are interned, so that they are as cheap to copy as
//! those that were traced. Only distinct texts take memory, and a program has few.

use std::fmt;

use internment::Intern;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A line of this process's own code.
pub type Location = &'static std::panic::Location<'static>;

/// A line of the user's program.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Line {
    /// It ran in this process.
    Traced(Location),
    /// Only its text is known.
    Named(Name),
}

/// A short text that lives as long as the process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct Name(pub &'static str);

impl Name {
    /// The one copy of a text.
    pub fn interned(text: &str) -> Self {
        Self(Intern::<str>::from(text).as_ref())
    }
}

impl Line {
    /// The line of the caller, where no line of the user's is at hand.
    #[track_caller]
    pub fn here() -> Self {
        Self::Traced(std::panic::Location::caller())
    }
}

impl From<Location> for Line {
    fn from(location: Location) -> Self {
        Self::Traced(location)
    }
}

impl From<&Line> for Line {
    fn from(line: &Line) -> Self {
        *line
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Traced(location) => location.fmt(f),
            Self::Named(name) => name.fmt(f),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Line {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Line {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Name::deserialize(deserializer).map(Self::Named)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&str>::deserialize(deserializer).map(Self::interned)
    }
}
