//! Arrays in wgpu's buffers.

use std::panic::Location;

use accfuse_compiler::fault::element_count;
use accfuse_compiler::ir::Type;

use crate::elem::{Columns, types_of};
use crate::wgpu::Buffer;
use crate::{Acc, Array, Backend, Dim, Error, ErrorKind, Exp, HostShape, Num, Prim, Result, constant};

impl<T: Prim, D: Dim> Array<T, D> {
    /// The array at the start of `buffer`, without a copy. The backend must be on the buffer's
    /// [device](crate::BackendBuilder::device), and never writes the buffer.
    ///
    /// The elements are laid out as in a slice. Submit what writes them before you wrap the buffer.
    /// An array may keep a copy of what it has read, so wrap the buffer again after each write.
    ///
    /// Elements of a field must be in their [stored form](crate::Fp), and a `bool` must be 0 or 1.
    /// For those types it runs a check on the GPU and waits for it, and `bool`s are also copied there.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// use accfuse::wgpu::{self, BufferUsages, util::{BufferInitDescriptor, DeviceExt}};
    ///
    /// # let instance = wgpu::Instance::default();
    /// # let Ok(adapter) = pollster::block_on(instance.request_adapter(&Default::default())) else { return Ok(()) };
    /// # let (device, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    /// let backend = Backend::builder().device(device.clone(), queue).gpu()?;
    /// let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
    /// let buffer = device.create_buffer_init(&BufferInitDescriptor { label: None, contents: &[7; 16], usage });
    ///
    /// let doubled = backend.run(Array::<u8>::from_buffer(&backend, 16, buffer)?.acc() * 2)?;
    /// assert_eq!(doubled.to_vec()?, [14; 16]);
    /// assert!(doubled.buffer(&backend)?.usage().contains(BufferUsages::VERTEX));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// `Unsupported` if the backend is no GPU, or the buffer lacks the usage `STORAGE` or `COPY_SRC`.
    /// `ShapeMismatch` if it is smaller than the elements, or than one, rounded up to 16 bytes.
    /// `OutOfRange`, with its position, for the first element that fails the check.
    /// Using an array whose buffer is mapped, destroyed or on another device is a `Device` error.
    #[track_caller]
    pub fn from_buffer(backend: &Backend, shape: impl HostShape<Dim = D>, buffer: Buffer) -> Result<Self> {
        let (extents, caller) = (shape.host_extents(), Location::caller());
        let blame = |error: accfuse_compiler::Error| Error(error.at(caller));
        let ty = if T::MACHINE_TYPE == Type::Bool { Type::uint(8) } else { T::MACHINE_TYPE };
        let wrap = |len| accfuse_gpu::wrap(&*backend.0, ty, len, buffer);
        let columns = Columns::from_iter([element_count(&extents).and_then(wrap).map_err(blame)?]);
        if T::MACHINE_TYPE == Type::Bool {
            // Kernels rely on a `bool` being 0 or 1 to prove indices, so a later write must not reach it.
            let bytes = Array::<u8, D>::from_parts(extents.clone(), columns).acc();
            require_all(backend, &bytes.map(|byte| byte.le(1)), "a `bool` must be 0 or 1")?;
            return Ok(Self::from_parts(extents, backend.run(bytes.map(|byte| byte.ne(0)))?.columns));
        }
        let array = Self::from_parts(extents, columns);
        if let Some(is_reduced) = T::REDUCTION_TEST {
            let are_reduced = array.acc().map(|x| is_reduced(x, caller));
            require_all(backend, &are_reduced, "each word of a field element must be below the modulus")?;
        }
        Ok(array)
    }
}

// A `bool` is left out: its buffer could be written while kernels still rely on its being 0 or 1.
impl<T: Num, D: Dim> Array<T, D> {
    /// The buffer that starts with the elements on a GPU backend, to which they are uploaded if need
    /// be. [`from_buffer`](Self::from_buffer) has an example.
    ///
    /// Commands that you submit to the backend's queue afterwards see the elements, with no wait.
    /// The buffer may be larger than they are, and is yours for as long as you keep it. It can be
    /// bound as storage, vertices or indices, and copied. Write it only once the array is gone.
    ///
    /// # Errors
    /// `Unsupported` if the backend is no GPU, or the array is so large that it is kept in pieces.
    #[track_caller]
    pub fn buffer(&self, backend: &Backend) -> Result<Buffer> {
        let caller = Location::caller();
        accfuse_gpu::share(&*backend.0, types_of::<T>()[0], &self.columns[0])
            .map_err(|error| Error(error.at(caller)))
    }
}

/// Fails at the first element of a buffer that breaks `rule`.
#[track_caller]
fn require_all<D: Dim>(backend: &Backend, are_valid: &Acc<bool, D>, rule: &str) -> Result<()> {
    let none = constant(usize::MAX);
    let positions = are_valid.flatten().imap(|position, is_valid| is_valid.choose(none, position));
    match backend.run(positions.fold(none, Exp::min))?.value()? {
        usize::MAX => Ok(()),
        position => {
            let message = format!("element {position} of the buffer is out of range: {rule}");
            Err(Error::new(ErrorKind::OutOfRange, message).at(Location::caller()))
        }
    }
}
