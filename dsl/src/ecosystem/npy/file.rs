//! Replaces a file in one step, so that a failure leaves the old one whole.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// A temporary file, and the path that it is to replace. Dropping it removes the temporary file. A device or
/// a pipe is written directly, and has none.
pub(super) struct Replacement(Option<(TempPath, PathBuf)>);

impl Replacement {
    pub fn of(path: &Path) -> io::Result<(Self, BufWriter<File>)> {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok((Self(None), BufWriter::new(File::create(path)?)));
        }
        // A link stays, and the file that it names is replaced.
        let path = if old.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
        let folder = path.parent().unwrap_or(&path);
        let (file, temporary) =
            tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?.into_parts();
        old.map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
        Ok((Self(Some((temporary, path))), BufWriter::new(file)))
    }

    pub fn finish(self, writer: BufWriter<File>) -> io::Result<()> {
        let file = writer.into_inner()?;
        let Some((temporary, path)) = self.0 else { return Ok(()) };
        file.sync_all()?;
        drop(file);
        Ok(temporary.persist(path)?)
    }
}
