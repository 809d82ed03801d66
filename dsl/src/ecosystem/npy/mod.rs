//! NumPy's files. The crate `npyz` reads and writes their headers and elements.

mod archive;
mod file;
mod read;

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

pub use archive::{NpzReader, NpzWriter};
use npyz::{AutoSerialize, WriteOptions, WriterBuilder};

use crate::sealed::Sealed;
use crate::{Array, Complex, Dim, Error, ErrorKind, Prim, Result, f16};
use file::Replacement;

/// An element that NumPy has too: `bool`, an integer of up to 64 bits, `f16`, `f32`, `f64`, and a
/// [`Complex`] of the last two. A `usize` is a `uint64`.
pub trait NpyElem: Prim + Sealed<npyz::DType> {
    #[doc(hidden)]
    type Stored: AutoSerialize + npyz::Deserialize + bytemuck::NoUninit;
    #[doc(hidden)]
    fn from_stored(stored: Self::Stored) -> Self;
}

macro_rules! elements {
    ($($T:ty),*) => { $(elements!(@ $T, $T, |stored| stored);)* };
    (@ $T:ty, $Stored:ty, |$stored:ident| $value:expr) => {
        impl Sealed<npyz::DType> for $T {}

        impl NpyElem for $T {
            type Stored = $Stored;

            #[inline]
            fn from_stored($stored: $Stored) -> Self {
                $value
            }
        }
    };
}
elements!(bool, u8, u16, u32, u64, i8, i16, i32, i64, f16, f32, f64, Complex<f32>, Complex<f64>);
elements!(@ usize, u64, |stored| stored as usize);

impl<T: NpyElem, D: Dim> Array<T, D> {
    /// The array in a `.npy` file, of either byte order, and in C's order or Fortran's.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("table.npy");
    /// Array::from_shape_vec((2, 2), vec![1.0f32, 2.0, 3.0, 4.0])?.save_npy(&path)?;
    /// assert_eq!(Array::<f32, Dim2>::load_npy(&path)?.row(1)?.to_vec()?, [3.0, 4.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// `InvalidData` if the file is damaged or has another type or rank, `Io` if it cannot be read, and `OutOfMemory`.
    pub fn load_npy(path: impl AsRef<Path>) -> Result<Self> {
        let array = File::open(&path).map_err(failure).and_then(|file| Self::read_npy(BufReader::new(file)));
        array.map_err(|error| within(path.as_ref().display(), error))
    }

    /// Reads an array as [`load_npy`](Self::load_npy) does, but from any reader, and fails as that does. It
    /// stops at the end of the array. It reads an element at a time, so give it a buffered reader.
    pub fn read_npy(reader: impl Read) -> Result<Self> {
        read::array(reader)
    }

    /// Writes a `.npy` file. Any file that has this path stays as it is until the new one is whole.
    ///
    /// # Errors
    /// `Io` if it cannot be written, and those of [`as_slice`](Self::as_slice).
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let save = || {
            let (replacement, mut writer) = Replacement::of(path.as_ref()).map_err(failure)?;
            self.write_npy(&mut writer)?;
            replacement.finish(writer).map_err(failure)
        };
        save().map_err(|error| within(path.as_ref().display(), error))
    }

    /// Writes the array as [`save_npy`](Self::save_npy) does, but to any writer, and fails as that does. It
    /// does not flush the writer.
    pub fn write_npy(&self, mut writer: impl Write) -> Result<()> {
        // A 64-bit little-endian host has the elements as the header says, so they go out in one piece.
        let (bytes, mut header) = (bytemuck::cast_slice::<T, u8>(self.as_slice()?), Vec::new());
        let options = WriteOptions::<T::Stored>::new().default_dtype().shape(&self.extents);
        drop(options.writer(&mut header).begin_nd().map_err(failure)?);
        [&header[..], bytes].into_iter().try_for_each(|part| writer.write_all(part)).map_err(failure)
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidData, message)
}

fn failure(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => invalid("the file ends before its array does"),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => {
            invalid(error.to_string())
        }
        _ => Error::new(ErrorKind::Io, error.to_string()),
    }
}

/// An error with the file or the array that it is about.
fn within(place: impl std::fmt::Display, error: Error) -> Error {
    Error::new(error.kind(), format!("{place}: {error}"))
}
