//! Prints a graph, for users who inspect a program and for the messages of the verifier.

use std::fmt::{self, Display, Formatter};

use super::{Closure, Column, Graph, Node, View};
use crate::{indented, list};

impl Display for Column {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.index {
            0 => write!(f, "{}", self.node),
            index => write!(f, "{}.{index}", self.node),
        }
    }
}

impl Display for View {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "({})[{}]", list(&self.columns), list(&self.shape))
    }
}

impl Display for Closure {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (slot, (column, shape)) in self.reads.iter().enumerate() {
            writeln!(f, "read {slot} is {column}[{}]", list(shape))?;
        }
        write!(f, "{}", self.func)
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (id, node) in &self.nodes {
            let origin = &self.origins[id];
            write!(f, "// {} at {}\n{id} = ", origin.name, origin.location)?;
            match node {
                Node::Scalar { ty, word } => writeln!(f, "scalar {word}: {ty}")?,
                Node::Input { ty, index } => writeln!(f, "input {index}: {ty}")?,
                Node::Count(shape) => writeln!(f, "count [{}]", list(shape))?,
                Node::Require(rule, [left, right]) => {
                    writeln!(f, "require {rule:?} [{}] [{}]", list(left), list(right))?
                }
                Node::Map { input, .. } => writeln!(f, "map {input}")?,
                Node::Fold { input, .. } => writeln!(f, "fold {input}")?,
                Node::Scan { input, axis, .. } => writeln!(f, "scan {input} along axis {axis}")?,
                Node::Recurrence { input, axis, .. } => writeln!(f, "recurrence {input} along axis {axis}")?,
                Node::Order(input, gives) => writeln!(f, "order {gives:?} {input}")?,
                Node::Histogram { input, bins, .. } => writeln!(f, "histogram {input} in {bins} bins")?,
                Node::Split(input) => writeln!(f, "split {input}")?,
                Node::Sort(input, _) => writeln!(f, "sort {input}")?,
                Node::Scatter { input, base, .. } => writeln!(f, "scatter {input} into {base}")?,
                Node::Control(control) => {
                    writeln!(
                        f,
                        "{:?} on {}; {}",
                        control.flow,
                        list(&control.scalars),
                        list(&control.columns)
                    )?;
                    control.bodies.iter().try_for_each(|body| f.write_str(&indented(&body.graph)))?
                }
                Node::Radix4(input, None) => writeln!(f, "fft_q15 of {input}")?,
                Node::Radix4(input, Some(twiddles)) => {
                    writeln!(f, "bfly4 of {input} with {}[{}]", twiddles.table, list(&twiddles.sizes))?
                }
                Node::Transform(input, transform, _) => writeln!(f, "{transform} of {input}")?,
                Node::Part(input, border) => writeln!(f, "{border:?} of a part, with {input}")?,
                Node::Compute(input, _) => writeln!(f, "compute {input}")?,
            }
            node.closures().try_for_each(|closure| f.write_str(&indented(closure)))?;
        }
        write!(f, "return {}", list(&self.outputs))
    }
}
