//! How a step of a plan gets its columns: it borrows most, and takes over those that are donated to it.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::plan::{Launch, Source};

use super::launch::Updated;
use super::walk::{Caller, Walk};
use crate::{Column, Device, Input};

impl<D: Device> Walk<'_, '_, D> {
    /// Borrows a column.
    #[inline]
    pub fn input(&self, source: Source) -> Input<'_> {
        match source {
            Source::Input(index) => match &self.frame.uploads[index] {
                Some(upload) => Input::Shared(Cow::Borrowed(upload)),
                None => self.call.columns[index].reborrow(),
            },
            Source::Buffer(buffer) => {
                Input::Shared(Cow::Borrowed(self.frame.buffers[buffer].as_ref().expect("the buffer is live")))
            }
            Source::Scalar(ty, register) => Input::Borrowed(
                &bytemuck::cast_slice(&self.frame.registers[register..])[..ty.bytes() as usize],
            ),
        }
    }

    /// The handle of a buffer, or of an argument that the caller has donated. It is about to be
    /// overwritten.
    #[inline]
    fn handle(&mut self, source: Source) -> Result<Option<&mut Arc<Column>>> {
        Ok(match source {
            Source::Buffer(buffer) => self.frame.buffers[buffer].as_mut(),
            Source::Input(index) => match (&mut self.call.columns[index], self.caller) {
                (Input::Shared(Cow::Owned(column)), Caller::User) => {
                    self.watch.commit().map(|()| Some(column))?
                }
                (Input::Shared(Cow::Owned(column)), Caller::Control) => Some(column),
                _ => None,
            },
            Source::Scalar(..) => None,
        })
    }

    /// Takes such a handle out of the frame or the call.
    #[inline]
    pub fn take(&mut self, source: Source) -> Result<Option<Arc<Column>>> {
        Ok(match source {
            Source::Buffer(buffer) => self.frame.buffers[buffer].take(),
            Source::Input(index) if self.handle(source)?.is_some() => {
                let donated = std::mem::replace(&mut self.call.columns[index], Input::Borrowed(&[]));
                Some(donated.into_column(self.program.executor.device.host())?)
            }
            Source::Input(_) | Source::Scalar(..) => None,
        })
    }

    /// The length of each array that a launch updates, and the memory of those that nothing else holds.
    #[inline]
    pub fn take_over(&mut self, launch: &Launch) -> Result<Updated<D>> {
        let (device, mut updated) = (&self.program.executor.device, Updated::<D>::new());
        for (k, &is_donated) in (launch.inputs.len() - launch.donated.len()..).zip(&launch.donated) {
            let (source, ty) = (launch.inputs[k], launch.kernel.inputs[k]);
            let len = self.input(source).size() / u64::from(ty.bytes());
            let column = if is_donated && len > 0 { self.handle(source)? } else { None };
            updated.push((len, column.and_then(Arc::get_mut).and_then(|column| device.reclaim(ty, column))));
        }
        Ok(updated)
    }

    /// Gives the device its copy of a borrowed input, once for the whole call.
    #[inline]
    pub fn upload(&mut self, source: Source) -> Result<()> {
        if let Source::Input(index) = source
            && let Input::Borrowed(bytes) = self.call.columns[index]
            && self.frame.uploads[index].is_none()
        {
            self.frame.uploads[index] =
                self.program.executor.device.upload(self.program.plan.inputs[index], bytes)?;
        }
        Ok(())
    }
}
