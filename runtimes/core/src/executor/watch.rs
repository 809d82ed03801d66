//! Defers the check for faults, so that a call need not wait for each kernel.
//!
//! Nearly every call has no fault, so its kernels run without a wait and share one flag, which is read as
//! late as is safe. If that is set, the call runs again with a wait for each kernel, to find the first
//! fault and report it.

use std::cell::{Cell, RefCell};

use accfuse_compiler::{Error, Result};

use crate::{Cost, Device};

pub(super) struct Watch<'a, D: Device> {
    device: &'a D,
    fault_flag: D::FaultFlag,
    is_deferring: Cell<bool>,
    has_faulted: Cell<bool>,
    /// Where each launch notes what it took, if the call is profiled.
    pub costs: Option<&'a RefCell<Vec<Cost>>>,
}

impl<'a, D: Device> Watch<'a, D> {
    /// Runs `call`, and runs it again if a deferred fault turns up. Then starts the work that the device
    /// has held back.
    #[inline]
    pub fn over<T>(
        device: &'a D,
        costs: Option<&'a RefCell<Vec<Cost>>>,
        mut call: impl FnMut(&Self) -> Result<T>,
    ) -> Result<T> {
        let watch = Self {
            device,
            fault_flag: D::FaultFlag::default(),
            is_deferring: true.into(),
            has_faulted: false.into(),
            costs,
        };
        let mut outcome = call(&watch);
        if let Err(error) = watch.check() {
            outcome = Err(error);
        }
        if watch.has_faulted.take() {
            watch.is_deferring.set(false);
            outcome = call(&watch);
        }
        let started = device.start();
        outcome.and_then(|results| started.map(|()| results))
    }

    /// Where a kernel is to report, unless it is to be waited for.
    #[inline]
    pub fn fault_flag(&self) -> Option<&D::FaultFlag> {
        self.is_deferring.get().then_some(&self.fault_flag)
    }

    /// Ends this run of the call if a kernel has faulted. What a fault leaves behind must not reach
    /// the host, a table that is kept, or a loop, which might never end on it.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.has_faulted.get() || self.device.take_fault_flag(&self.fault_flag)? {
            self.has_faulted.set(true);
            return Err(Error::internal("a kernel faulted, and the call did not run again"));
        }
        Ok(())
    }

    /// Notes that the call is about to overwrite an argument, and so cannot run again.
    pub fn commit(&self) -> Result<()> {
        self.check().map(|()| self.is_deferring.set(false))
    }
}
