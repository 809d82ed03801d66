//! The plan of a compiled function.

use std::fmt;
use std::sync::Arc;

use accfuse_compiler::plan::{self, Emitters};
use accfuse_runtime::{Executable, Section, on_large_stack_if_possible};

use super::{markup, picture};

/// The steps of a compiled function.
///
/// `{}` prints the kernels, each with its emitter and lanes, the operations fused into it, the
/// buffers that it reads and writes, and the reason for each fusion that was refused; `{:#}` adds
/// their IR. With [`Backend::auto`](crate::Backend::auto), a first line says where it runs and why.
/// On a cluster it has the stages that each process runs, and between them each collective with its bytes.
/// The text is for people, and may change.
///
/// ```
/// # use accfuse::prelude::*;
/// let centre = Backend::auto()?.run1(|xs: Acc<f32>| &xs - xs.sum() / 100.0)?;
/// assert!(centre.plan().to_string().contains("a fold must end before its total is read"));
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Plan {
    steps: Arc<plan::Plan>,
    emitters: Emitters,
    sections: Vec<Section>,
    backend: String,
    /// Why it runs there, if the choice was ours.
    reason: Option<String>,
}

impl Plan {
    pub(crate) fn new(executable: &dyn Executable, backend: &str, reason: Option<String>) -> Self {
        let (steps, emitters, sections) = (executable.plan(), executable.emitters(), executable.sections());
        Self { steps, emitters, sections, backend: backend.into(), reason }
    }

    /// The [name](crate::Backend::name) of the backend that runs it. With
    /// [`Backend::auto`](crate::Backend::auto) that is the CPU's for what the GPU refuses.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let halve = Backend::cpu()?.run1(|xs: Acc<f64>| xs / 2.0)?;
    /// assert!(halve.plan().backend().starts_with("cpu"));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    pub fn backend(&self) -> &str {
        &self.backend
    }

    fn placement(&self) -> Option<String> {
        self.reason.as_ref().map(|reason| format!("runs on {}, because {reason}", self.backend))
    }

    /// The number of passes over data. A fold, a scan or a filter counts as one, however many launches a
    /// backend makes of it. So do kernels that run together, row by row. The body of a loop counts once, and
    /// a branch as its longer arm. An algorithm that the library keeps for rare inputs does not count.
    pub fn kernel_count(&self) -> usize {
        let stages = || self.sections.iter().filter_map(|section| Some(&section.kernels.as_ref()?.0));
        on_large_stack_if_possible(|| stages().chain([&self.steps]).map(|plan| plan.kernel_count()).sum())
    }

    /// A picture in SVG: a box for each kernel with what was fused into it, and an arrow for each
    /// array that passes through memory. It shows the first 60 boxes. The markup may change.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let norm = Backend::auto()?.run1(|xs: Acc<f32>| xs.map(|x| x * x).sum())?;
    /// assert!(norm.plan().to_svg().contains("map, sum"));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    pub fn to_svg(&self) -> String {
        on_large_stack_if_possible(|| {
            picture::svg(&self.steps, &self.emitters, &self.sections, self.placement())
        })
    }

    /// Shows [the picture](Self::to_svg) in a notebook. evcxr calls it for the last expression of a cell.
    pub fn evcxr_display(&self) {
        markup::display(&self.to_svg());
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(line) = self.placement() {
            writeln!(f, "{line}")?;
        }
        if self.sections.is_empty() {
            return on_large_stack_if_possible(|| self.steps.print(f, &self.emitters));
        }
        for Section { depth, heading, kernels } in &self.sections {
            let indent = "    ".repeat(*depth);
            writeln!(f, "{indent}{heading}")?;
            if let Some((plan, emitters)) = kernels {
                let stage = fmt::from_fn(|f| plan.print(f, emitters));
                let text = on_large_stack_if_possible(|| {
                    if f.alternate() { format!("{stage:#}") } else { stage.to_string() }
                });
                text.lines().try_for_each(|line| writeln!(f, "{indent}    {line}"))?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
