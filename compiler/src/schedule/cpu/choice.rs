//! The choices that make up a CPU schedule, and their description for `plan()` and profiles.
//!
//! `model` weighs values of [`Schedule`] without building any code, so they are plain data.

use super::model::Model;
use super::shared::SharedWork;
use crate::analysis::affine::Stride;
use crate::kernel::{AxisSet, Form};
use crate::list;

/// How a kernel runs.
#[derive(Debug, Clone, Copy)]
pub(super) struct Schedule {
    pub nest: Nest,
    /// The axis that the lanes of a vector run along.
    pub lanes: usize,
    /// The parallel axes of constant extent that have no loop. Each lane computes all their elements.
    pub unrolled: AxisSet,
}

/// The loops around an element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Nest {
    /// A map that needs no coordinate: one loop over the positions.
    Flat,
    /// A loop for each parallel axis. In a fold or a scan, a lane takes a whole short row in registers.
    Direct,
    /// A map whose lanes run along its last two axes at once, since those lie end to end in all its arrays.
    Merged,
    /// A map whose tiles are computed along this axis, and transposed on their way out.
    Transposed(usize),
    /// A fold or a scan whose lanes are different rows. Their totals wait in scratch space.
    Across,
    /// The same, tiled along this second axis too, with the operands of each tile packed for reuse.
    Packed(usize),
    /// A fold or a scan whose lanes are neighbouring columns.
    Along,
    /// A fold or a scan that keeps its columns in order: one at a time, or as a tree of neighbours.
    Ordered,
    /// A kernel that writes where the data say.
    Scatter,
    /// A recurrence, whose lanes are different rows.
    Recurrence,
    /// A kernel that one thread runs from its first position to its last.
    Serial,
}

impl Schedule {
    /// Describes the axes and the loop nest for a user, with the reason for each gather.
    pub fn describe(self, model: &Model) -> String {
        let (kernel, lanes) = (model.kernel, self.lanes);
        let axis = |axis: usize| {
            let extent = model.extents[axis].map_or(String::new(), |extent| format!(" of {extent}"));
            format!(
                "{}{extent}{}",
                kernel.kind_of(axis),
                if self.unrolled.has(axis) { " unrolled" } else { "" }
            )
        };
        let axes = list((0..kernel.axes.rank()).map(axis));
        let nest = match self.nest {
            Nest::Flat => "lanes along the positions".into(),
            Nest::Direct | Nest::Along => format!("lanes along axis {lanes}"),
            Nest::Merged => format!("lanes along axes {lanes} and {}, merged", lanes + 1),
            Nest::Transposed(down) => format!("tiles transposed from axis {down} to axis {lanes}"),
            Nest::Across => format!("lanes along axis {lanes}, totals in scratch space"),
            Nest::Packed(down) => format!("packed tiles of axes {down} and {lanes}"),
            Nest::Ordered => {
                format!("combined in order, since {}", model.obstacle_to_lanes().unwrap_or("that is faster"))
            }
            Nest::Scatter => "written in order, since the data say where".into(),
            Nest::Recurrence => model.describe_recurrence(lanes),
            Nest::Serial if kernel.form == (Form::Update { is_distinct: false }) => {
                return "updates in order on one thread, since they may meet".into();
            }
            Nest::Serial => return "a loop over single elements, in order on one thread".into(),
        };
        format!("axes [{axes}]; {nest}{}", self.describe_gathers(model))
    }

    /// A clause for each reason that some loads are gathers.
    fn describe_gathers(self, model: &Model) -> String {
        let (kernel, mut text) = (model.kernel, String::new());
        let along = match self.nest {
            Nest::Transposed(down) => down,
            Nest::Merged | Nest::Packed(_) | Nest::Recurrence => return text,
            _ => self.lanes,
        };
        let gathers = model.loads.iter().filter(|load| model.gathers(load, along, self));
        let reasons = Vec::from_iter(gathers.map(|load| match load.index.strides[along] {
            Stride::Irregular => "is not affine",
            _ if load.index.piecewise.has(along) => "has edges",
            _ => "has a large stride",
        }));
        let has_regions = matches!(self.nest, Nest::Flat | Nest::Direct | Nest::Along | Nest::Ordered);
        let shared = SharedWork::of_element(&kernel.element, &kernel.axes, along).filter(|_| has_regions);
        let shared = shared.map_or(0, |shared| shared.load_count());
        for (reason, spared) in [("is not affine", shared), ("has edges", 0), ("has a large stride", 0)] {
            match reasons.iter().filter(|&&found| found == reason).count().saturating_sub(spared) {
                0 => {}
                1 => text += &format!("; 1 gather, whose index {reason}"),
                count => text += &format!("; {count} gathers, whose index {reason}"),
            }
        }
        text
    }
}
