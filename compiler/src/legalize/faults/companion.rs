//! The values that carry a fault beside the data: a flag and, in a diagnostic kernel, the details for the
//! error message.

use smallvec::{SmallVec, smallvec};

use crate::build::{Builder, Val};
use crate::ir::Type;
use crate::status::Reporting;

/// How many records a companion lists before they are merged, which frees their registers.
const MOST_RECORDS: usize = 4;

/// One possible fault: whether it happened, then, if diagnosed, its site and two values.
pub(super) type Record<'b> = SmallVec<[Val<'b>; 4]>;

/// The number of values in a [`Record`].
pub(super) fn record_len(reporting: Reporting) -> usize {
    match reporting {
        Reporting::Fast => 1,
        Reporting::Diagnostic => 4,
    }
}

/// The faults that a value may have, of which the first that happened counts.
///
/// They are merged only where one record is needed, so arithmetic on values that come from the
/// same few checks costs nothing.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Companion<'b>(SmallVec<[Record<'b>; 1]>);

impl<'b> Companion<'b> {
    pub fn of(record: &[Val<'b>]) -> Self {
        if record[0].constant() == Some(0) { Self::default() } else { Self(smallvec![record.into()]) }
    }

    /// Whether there is certainly no fault.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// This fault, or else that of `later`.
    pub fn or(mut self, later: &Self) -> Self {
        self.0.extend(later.without(&self).0);
        if self.0.len() > MOST_RECORDS { Self(self.merged().into_iter().collect()) } else { self }
    }

    /// The faults that remain possible where `absent` has not happened.
    pub fn without(&self, absent: &Self) -> Self {
        Self(self.0.iter().filter(|record| !absent.0.contains(record)).cloned().collect())
    }

    /// `yes` if `test` holds, else `no`.
    pub fn select(test: Val<'b>, yes: Self, no: Self) -> Self {
        if yes == no {
            return yes;
        }
        let only_if = |test: Val<'b>, mut record: Record<'b>| {
            record[0] = test & record[0];
            record
        };
        Self::of(&match (yes.merged(), no.merged()) {
            (Some(yes), Some(no)) => yes.iter().zip(no).map(|(&yes, no)| test.select(yes, no)).collect(),
            (Some(yes), None) => only_if(test, yes),
            (None, Some(no)) => only_if(!test, no),
            (None, None) => unreachable!("the two differ"),
        })
    }

    /// Whether there is a fault.
    pub fn happened(&self, b: &'b Builder) -> Val<'b> {
        self.0.iter().fold(b.bool(false), |any, record| any | record[0])
    }

    /// The fault as one record.
    pub fn record(&self, b: &'b Builder, reporting: Reporting) -> Record<'b> {
        let types = &[Type::Bool, Type::U32, Type::U64, Type::U64][..record_len(reporting)];
        self.merged().unwrap_or_else(|| types.iter().map(|&ty| b.bits(ty, 0)).collect())
    }

    fn merged(&self) -> Option<Record<'b>> {
        self.0.iter().cloned().reduce(|first, later| {
            let details = (1..first.len()).map(|k| first[0].select(first[k], later[k]));
            [first[0] | later[0]].into_iter().chain(details).collect()
        })
    }
}
