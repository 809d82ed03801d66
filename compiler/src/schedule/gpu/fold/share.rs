//! The loops in which a lane folds its own share of a block, and stores what the kernel stores.
//!
//! They are unrolled, since a GPU reaches its memory's bandwidth only with several wide loads in flight.

use super::Lane;
use crate::build::{Val, choose};
use crate::ir::Type;
use crate::schedule::gpu::runs::in_run;
use crate::schedule::gpu::shader::Arg;
use crate::schedule::gpu::tiling::LOADS_IN_FLIGHT;

/// Where an element of a block is.
#[derive(Clone, Copy)]
struct Location<'b> {
    offset: Val<'b>,
    position: Val<'b>,
    /// Whether the element exists. If not, the offset is that of one which does, and the identity is folded
    /// in its stead.
    is_there: Val<'b>,
}

impl<'b> Lane<'b> {
    /// The total of the lane's own elements, and whether it may be combined further.
    pub(super) fn fold_share(&self) -> (Vec<Val<'b>>, Val<'b>) {
        let b = self.shader.b;
        let total = self.prefix.clone().or(self.identity.clone()).unwrap_or_else(|| self.zeros());
        let carried = [vec![b.bool(true)], total].concat();
        let carried = match self.identity {
            Some(_) if self.shader.schedule.tiling.run > 1 => self.fold_runs_in_turn(&carried),
            Some(_) => self.fold_range(self.lanes, self.len, &carried),
            None => self.fold_range(self.len.like(1), self.len.min(self.begin() + self.spacing), &carried),
        };
        (carried[1..].to_vec(), if self.kernel.combiner_loops() { carried[0] } else { b.bool(true) })
    }

    /// Folds every `stride`-th element up to `end`, several at a time while so many are left.
    /// If there are runs, the stride is 1.
    fn fold_range(&self, stride: Val<'b>, end: Val<'b>, carried: &[Val<'b>]) -> Vec<Val<'b>> {
        let (b, tiling) = (self.shader.b, &self.shader.schedule.tiling);
        let mut state = [&[self.begin()], carried].concat();
        if tiling.is_unrolled {
            let count = tiling.run * tiling.repeats;
            let is_aligned = (self.position(self.begin()) & (tiling.run - 1)).equals(0);
            let goes_on = |state: &[Val<'b>]| is_aligned & (state[0] + stride * (count - 1)).lt(end);
            state = b.repeat(&state, goes_on, |state| self.fold_runs(state, stride * tiling.run));
        }
        let step =
            |state: &[Val<'b>]| [vec![state[0] + stride], self.fold_one(state[0], &state[1..])].concat();
        b.repeat(&state, |state| state[0].lt(end), step).split_off(1)
    }

    /// The lanes take aligned runs in rotation while there are enough for all, and then the single elements
    /// before and after those.
    fn fold_runs_in_turn(&self, carried: &[Val<'b>]) -> Vec<Val<'b>> {
        let (b, tiling) = (self.shader.b, &self.shader.schedule.tiling);
        let head = (-self.position(self.len.like(0)).cast(Type::U32) & (tiling.run - 1)).min(self.len);
        let stride = self.lanes * tiling.run;
        let body = (self.len - head) & -(stride * tiling.repeats);
        let state = [&[head + self.number * tiling.run], carried].concat();
        let mut state =
            b.repeat(&state, |state| state[0].lt(head + body), |state| self.fold_runs(state, stride));
        state[0] = self.number;
        // A short row has only such elements, so this loop too keeps several loads in flight.
        let (rest, batch) = (self.len - body, if self.kernel.stored == 0 { LOADS_IN_FLIGHT } else { 1 });
        let step = |state: &[Val<'b>]| {
            let locate = |k: u32| {
                let number = state[0] + self.lanes * k;
                let (is_there, number) =
                    if k == 0 { (b.bool(true), number) } else { (number.lt(rest), number.min(rest - 1)) };
                let offset = number.lt(head).select(number, number + body);
                Location { offset, position: self.position(offset), is_there }
            };
            [
                vec![state[0] + self.lanes * batch],
                self.fold_all(&Vec::from_iter((0..batch).map(locate)), &state[1..]),
            ]
            .concat()
        };
        b.repeat(&state, |state| state[0].lt(rest), step).split_off(1)
    }

    /// One step over runs that start `stride` apart. The state is the next offset, then what is carried.
    fn fold_runs(&self, state: &[Val<'b>], stride: Val<'b>) -> Vec<Val<'b>> {
        let tiling = &self.shader.schedule.tiling;
        let locate = |k: u32| {
            let (start, within) = (state[0] + stride * (k / tiling.run), stride.like(k % tiling.run));
            let position = in_run(self.position(start), tiling.run, within);
            Location { offset: start + within, position, is_there: self.shader.b.bool(true) }
        };
        let locations = Vec::from_iter((0..tiling.run * tiling.repeats).map(locate));
        [vec![state[0] + stride * tiling.repeats], self.fold_all(&locations, &state[1..])].concat()
    }

    fn fold_one(&self, offset: Val<'b>, carried: &[Val<'b>]) -> Vec<Val<'b>> {
        self.fold_all(
            &[Location { offset, position: self.position(offset), is_there: self.shader.b.bool(true) }],
            carried,
        )
    }

    /// Folds the elements at these locations into `carried`, which is a flag that there was no fault, and
    /// then the total. The loads come first and the stores last, so that neighbouring accesses can merge.
    fn fold_all(&self, locations: &[Location<'b>], carried: &[Val<'b>]) -> Vec<Val<'b>> {
        let elements = Vec::from_iter(locations.iter().map(|at| self.element(at.offset, at.position)));
        let (mut carried, mut stores) = (carried.to_vec(), Vec::new());
        for (k, (&Location { offset, position, is_there }, values)) in
            locations.iter().zip(elements).enumerate()
        {
            let is_first = match self.prefix {
                _ if k > 0 => self.shader.b.bool(false),
                Some(_) => offset.equals(0) & self.first_column.equals(0),
                None => offset.equals(self.begin()),
            };
            let observed =
                self.shader.observe(&values, position.cast(Type::U32) - self.shader.arg(Arg::Origin));
            let (stored, operands) = observed.split_at(self.kernel.first_operand());
            let operands = choose(is_there, operands, self.identity.as_deref().unwrap_or(operands));
            carried = self.take(&operands, self.are_sound(&values), is_first, &carried);
            stores.push(match self.kernel.is_running() {
                true if self.prefix.is_some() || self.lefts.is_some() => carried[1..].to_vec(),
                true => Vec::new(),
                false => stored.to_vec(),
            });
        }
        if let Some(lefts) = &self.lefts {
            stores = self.prepend(lefts, stores);
        }
        let run = if locations.len() > 1 { self.shader.schedule.tiling.run } else { 1 };
        self.shader.store_runs(
            run,
            &Vec::from_iter(locations.iter().map(|at| at.position)),
            &stores.concat(),
        );
        carried
    }

    /// Adds the operands of one element to `carried`.
    fn take(
        &self,
        operands: &[Val<'b>],
        is_sound: Val<'b>,
        is_first: Val<'b>,
        carried: &[Val<'b>],
    ) -> Vec<Val<'b>> {
        let b = self.shader.b;
        let is_sound = if self.kernel.combiner_loops() { carried[0] & is_sound } else { b.bool(true) };
        let combined = || {
            let total = self.combine(&carried[1..], operands);
            [vec![self.are_sound(&total)], self.shader.observe(&total, self.key(self.len.like(0)))].concat()
        };
        let combines = if self.identity.is_some() { b.bool(true) } else { is_sound & !is_first };
        b.branch(combines, combined, || [&[is_sound], operands].concat())
    }

    /// Whether the values are safe to combine. A user's loop may never end on the dummy value of a fault, but
    /// other combiners are harmless on it.
    fn are_sound(&self, values: &[Val<'b>]) -> Val<'b> {
        let matters = self.kernel.combiner_loops() && self.shader.schedule.variant.can_fault();
        values.iter().filter(|_| matters).fold(self.shader.b.bool(true), |all, value| all & value.is_sound())
    }
}
