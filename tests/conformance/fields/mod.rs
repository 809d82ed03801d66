//! Prime fields, their extensions, and complex numbers, as elements.

mod arithmetic;
mod chains;
mod complex;
mod golden;
mod host;
mod language;
mod oracle;
mod parameters;
mod quotients;
mod towers;
