//! `.npz` files, which are zip archives of `.npy` files.

use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, BufWriter};
use std::path::{Path, PathBuf};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::file::Replacement;
use super::{NpyElem, failure, invalid, within};
use crate::{Array, Dim, Error, Result};

const EXTENSION: &str = ".npy";

/// An open `.npz` file, compressed or not.
///
/// ```
/// # use accfuse::{NpzReader, NpzWriter, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.npz");
/// let (weights, mask) = (Array::from(vec![0.5f32, 2.0]), Array::from(vec![true, false]));
/// NpzWriter::create(&path)?.compressed().with("weights", &weights)?.with("mask", &mask)?.finish()?;
///
/// let mut model = NpzReader::open(&path)?;
/// assert_eq!(model.names(), ["weights", "mask"]);
/// assert_eq!(model.read::<f32, Dim1>("weights")?.to_vec()?, [0.5, 2.0]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Debug)]
pub struct NpzReader {
    path: PathBuf,
    archive: ZipArchive<BufReader<File>>,
}

impl NpzReader {
    /// Opens a file, and reads its list of arrays.
    ///
    /// # Errors
    /// `InvalidData` if it is no archive, and `Io` if it cannot be read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, file) = (path.as_ref().to_path_buf(), File::open(path).map_err(failure));
        match file.and_then(|file| ZipArchive::new(BufReader::new(file)).map_err(zip_failure)) {
            Ok(archive) => Ok(Self { path, archive }),
            Err(error) => Err(within(path.display(), error)),
        }
    }

    /// The names of its arrays, in the order in which they were written.
    pub fn names(&self) -> Vec<String> {
        let names =
            self.archive.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(EXTENSION)?.into()));
        names.collect()
    }

    /// Reads the array with this name. NumPy calls those that were given no name `arr_0`, `arr_1` and so on.
    ///
    /// # Errors
    /// Those of [`Array::load_npy`], and `InvalidData` if no array has this name.
    pub fn read<T: NpyElem, D: Dim>(&mut self, name: &str) -> Result<Array<T, D>> {
        let found = self.archive.index_for_name(&format!("{name}{EXTENSION}"));
        let array = match found.or_else(|| self.archive.index_for_name(name)) {
            Some(index) => self.read_entry(index),
            None => Err(invalid(format!("there is no such array, only {:?}", self.names()))),
        };
        array.map_err(|error| within(format_args!("{name:?} in {}", self.path.display()), error))
    }

    fn read_entry<T: NpyElem, D: Dim>(&mut self, index: usize) -> Result<Array<T, D>> {
        let mut entry = BufReader::new(self.archive.by_index(index).map_err(zip_failure)?);
        let array = Array::read_npy(&mut entry)?;
        // The checksum is compared when the end is reached.
        match io::copy(&mut io::Read::take(entry, 1), &mut io::sink()).map_err(failure)? {
            0 => Ok(array),
            _ => Err(invalid("it has more data than its shape says")),
        }
    }
}

/// A `.npz` file that is being written. [`NpzReader`] has an example.
///
/// Any file that has its path stays as it is until [`finish`](Self::finish) succeeds.
#[must_use = "the file is written by `finish`"]
pub struct NpzWriter {
    path: PathBuf,
    archive: ZipWriter<BufWriter<File>>,
    replacement: Replacement,
    method: CompressionMethod,
    names: HashSet<String>,
}

impl NpzWriter {
    /// Begins a file, which has no arrays yet.
    ///
    /// # Errors
    /// `Io` if it cannot be written.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_path_buf();
        let (replacement, file) =
            Replacement::of(&path).map_err(|error| within(path.display(), failure(error)))?;
        Ok(Self {
            path,
            archive: ZipWriter::new(file),
            replacement,
            method: CompressionMethod::Stored,
            names: HashSet::new(),
        })
    }

    /// Compresses the arrays that follow, as `numpy.savez_compressed` does.
    pub fn compressed(self) -> Self {
        Self { method: CompressionMethod::Deflated, ..self }
    }

    /// Adds an array.
    ///
    /// # Errors
    /// Those of [`Array::save_npy`], and `InvalidData` if an earlier array has this name.
    pub fn with<T: NpyElem, D: Dim>(mut self, name: &str, array: &Array<T, D>) -> Result<Self> {
        let options = SimpleFileOptions::default().compression_method(self.method).large_file(true);
        let started = match self.names.insert(name.into()) {
            true => self.archive.start_file(format!("{name}{EXTENSION}"), options).map_err(zip_failure),
            false => Err(invalid("an earlier array has this name")),
        };
        match started.and_then(|()| array.write_npy(&mut self.archive)) {
            Ok(()) => Ok(self),
            Err(error) => Err(within(format_args!("{name:?} in {}", self.path.display()), error)),
        }
    }

    /// Ends the file, and puts it in its place.
    ///
    /// # Errors
    /// `Io` if it cannot be written.
    pub fn finish(self) -> Result<()> {
        let file = self.archive.finish().map_err(zip_failure);
        file.and_then(|file| self.replacement.finish(file).map_err(failure))
            .map_err(|error| within(self.path.display(), error))
    }
}

impl fmt::Debug for NpzWriter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("NpzWriter").field("path", &self.path).finish_non_exhaustive()
    }
}

fn zip_failure(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => failure(error),
        other => invalid(other.to_string()),
    }
}
