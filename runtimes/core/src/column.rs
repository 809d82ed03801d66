//! The data of one field of an array, wherever it lives.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use accfuse_compiler::{Error, Result};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use crate::{HostBuffer, HostPool, on_large_stack};

/// Work for another thread.
pub type Job = Box<dyn FnOnce() + Send>;

/// A column in the memory of a device.
pub trait DeviceColumn: Any + Send + Sync {
    /// Blocks until it is computed.
    fn wait(&self) -> Result<()>;

    /// The number of its bytes.
    fn size(&self) -> u64;

    /// Copies some of its bytes to the host. They start at a multiple of 4.
    fn download(&self, bytes: Range<u64>) -> Result<HostBuffer>;

    /// Has a thread that may block on the device run `job`.
    fn in_background(&self, job: Job) -> Result<()>;

    /// Whether no kernel will read it again, because its backend is gone or the work that was to write it
    /// failed.
    fn is_stranded(&self) -> bool;
}

/// An immutable column. It stays where it was made; copies elsewhere are made on demand and kept.
pub struct Column {
    /// Unlike the standard library's cell, this one can start full at no cost.
    host: OnceCell<HostBuffer>,
    /// If there is no host copy, the first of these is the original.
    devices: Mutex<Vec<Arc<dyn DeviceColumn>>>,
}

impl Column {
    /// A column that was made on the host.
    #[inline]
    pub fn on_host(buffer: HostBuffer) -> Arc<Self> {
        Arc::new(Self { host: buffer.into(), devices: Mutex::default() })
    }

    /// An unshared column on the host with `bytes` of no particular value. It reuses `spare` if that is
    /// unshared and has the room.
    #[inline]
    pub(crate) fn reused(mut spare: Option<Arc<Self>>, bytes: usize, host: &HostPool) -> Result<Arc<Self>> {
        let fits = |spare: &mut Arc<Self>| {
            Arc::get_mut(spare).and_then(Self::host_alone).is_some_and(|own| own.resize(bytes))
        };
        spare.take_if(fits).map_or_else(|| host.allocate(bytes).map(Self::on_host), Ok)
    }

    /// A column that was made on a device.
    pub fn on_device(column: Arc<dyn DeviceColumn>) -> Arc<Self> {
        Arc::new(Self { host: OnceCell::new(), devices: Mutex::new(vec![column]) })
    }

    /// Where the data is, unless it has reached the host.
    #[inline]
    fn original(&self) -> Option<Arc<dyn DeviceColumn>> {
        if self.host.get().is_some() {
            return None;
        }
        // Look again under the lock: once the host has the data, another thread may drop the original.
        let devices = self.devices.lock();
        self.host.get().is_none().then(|| devices[0].clone())
    }

    /// The number of its bytes.
    #[inline]
    pub fn size(&self) -> u64 {
        match self.original() {
            Some(original) => original.size(),
            None => self.host_bytes().map_or(0, |bytes| bytes.len() as u64),
        }
    }

    /// Blocks until it is computed.
    #[inline]
    pub fn wait(&self) -> Result<()> {
        self.original().map_or(Ok(()), |column| on_large_stack(|| column.wait()))
    }

    /// Runs `wait`, which waits for the column or fetches it, on a background thread, so that this one does
    /// not block.
    pub async fn unblock(self: &Arc<Self>, wait: fn(&Self) -> Result<()>) -> Result<()> {
        let Some(original) = self.original() else { return Ok(()) };
        let ((sender, receiver), column) = (futures_channel::oneshot::channel(), self.clone());
        original.in_background(Box::new(move || {
            let outcome = wait(&column);
            // The caller may go on to donate the column, for which it must hold the only handle.
            drop(column);
            let _ = sender.send(outcome);
        }))?;
        receiver.await.map_err(Error::internal)?
    }

    /// Its bytes on the host.
    #[inline(always)]
    pub fn bytes(&self) -> Result<&[u8]> {
        Ok(self.host.get().map_or_else(|| self.download(), Ok)?.bytes())
    }

    /// The same, if they are there already.
    #[inline]
    pub fn host_bytes(&self) -> Option<&[u8]> {
        self.host.get().map(HostBuffer::bytes)
    }

    #[cold]
    fn download(&self) -> Result<&HostBuffer> {
        if let Some(original) = self.original() {
            // Another thread may have been faster, with the same bytes.
            let _ = self.host.set(on_large_stack(|| original.download(0..original.size()))?);
        }
        Ok(self.host.get().expect("it was just fetched"))
    }

    /// A column on the host with some of its bytes. No others are fetched.
    pub fn part(&self, bytes: Range<u64>) -> Result<Arc<Self>> {
        let (start, len) = (bytes.start as usize, (bytes.end - bytes.start) as usize);
        Ok(Self::on_host(match self.original() {
            Some(original) => HostBuffer::copy_of(
                &on_large_stack(|| original.download(bytes.start & !3..bytes.end))?.bytes()[start % 4..],
            )?,
            None => HostBuffer::copy_of(&self.bytes()?[start..][..len])?,
        }))
    }

    /// Takes the vector that it was made from, if any. The column is then empty.
    pub fn take_vec<T: 'static>(&mut self) -> Option<Vec<T>> {
        self.host.get_mut()?.adopted().map(std::mem::take)
    }

    /// Its host copy, for writing. The copies on devices are dropped, as they would go stale.
    pub fn host_mut(&mut self) -> Result<&mut HostBuffer> {
        self.bytes()?;
        self.devices.get_mut().clear();
        Ok(self.host.get_mut().expect("it was just fetched"))
    }

    /// Its host copy, for writing, if that is the only copy.
    #[inline]
    pub(crate) fn host_alone(&mut self) -> Option<&mut HostBuffer> {
        self.host.get_mut().filter(|_| self.devices.get_mut().is_empty())
    }

    /// Takes its memory on the host, if it is there, and leaves it empty.
    pub fn take_host(&mut self) -> Option<HostBuffer> {
        let taken = std::mem::replace(self.host.get_mut()?, HostBuffer::EMPTY);
        self.devices.get_mut().clear();
        Some(taken)
    }

    /// Takes the copy that `is_here` accepts, if there is one, and then leaves it empty.
    pub fn take_device<C: DeviceColumn>(&mut self, is_here: impl Fn(&C) -> bool) -> Option<C> {
        let is_free = |copy: &Arc<dyn DeviceColumn>| {
            Arc::strong_count(copy) == 1 && (&**copy as &dyn Any).downcast_ref().is_some_and(&is_here)
        };
        let copies = self.devices.get_mut();
        let copy: Arc<dyn Any + Send + Sync> = copies.remove(copies.iter().position(is_free)?);
        *self = Self { host: HostBuffer::EMPTY.into(), devices: Mutex::default() };
        Arc::into_inner(copy.downcast().ok()?)
    }

    /// The copy that `is_here` accepts, if there is one.
    pub fn existing_copy<C: DeviceColumn>(&self, is_here: impl Fn(&C) -> bool) -> Option<Arc<C>> {
        find(&self.devices.lock(), is_here)
    }

    /// The copy that `is_here` accepts, made by `upload` if there is none.
    pub fn device_copy<C: DeviceColumn>(
        &self,
        is_here: impl Fn(&C) -> bool,
        upload: impl FnOnce(&[u8]) -> Result<C>,
    ) -> Result<Arc<C>> {
        if let Some(copy) = self.existing_copy(&is_here) {
            return Ok(copy);
        }
        let bytes = self.bytes()?;
        let mut copies = self.devices.lock();
        if let Some(copy) = find(&copies, is_here) {
            return Ok(copy);
        }
        // The host has the data, so these copies are not needed, and each would keep a whole device open.
        copies.retain(|copy| !copy.is_stranded());
        let copy = Arc::new(upload(bytes)?);
        copies.push(copy.clone());
        Ok(copy)
    }
}

fn find<C: DeviceColumn>(copies: &[Arc<dyn DeviceColumn>], is_here: impl Fn(&C) -> bool) -> Option<Arc<C>> {
    let of_kind =
        |copy: &Arc<dyn DeviceColumn>| (copy.clone() as Arc<dyn Any + Send + Sync>).downcast::<C>().ok();
    copies.iter().filter_map(of_kind).find(|copy| is_here(copy))
}
