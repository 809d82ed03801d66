//! The kernel cache on disk: plans, machine code, shaders and the tables of transforms.
//!
//! An entry is a file that is named by the hash of all that it depends on. It holds a checksum, that hash, and
//! the value. Nothing here is ever an error: what cannot be read is made again, and what cannot be written is
//! not kept.

mod folder;

use std::any::{TypeId, type_name};
use std::hash::Hash;
use std::io;
use std::path::PathBuf;

use accfuse_compiler::{Result, checksum, fingerprint};
use serde::Serialize;
use serde::de::DeserializeOwned;

use folder::Folder;

const VARIABLE: &str = "ACCFUSE_CACHE_DIR";
const DEFAULT_LIMIT: u64 = 1 << 30;

/// Where a backend keeps its kernels, and how many.
#[derive(Debug, Clone, Default)]
pub struct CacheSettings {
    /// The default is the one that `ACCFUSE_CACHE_DIR` names, if any.
    pub folder: Option<PathBuf>,
    /// The most bytes in it.
    pub limit: Option<u64>,
}

/// The cache of one backend, which may be off.
pub struct DiskCache(Option<(Folder, u128)>);

impl DiskCache {
    /// One that keeps nothing.
    pub const OFF: Self = Self(None);

    /// The cache of the backend `B`. `machine` is all else that its code depends on.
    pub fn open<B: 'static>(settings: &CacheSettings, machine: &impl Hash) -> Self {
        let named = || std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let Some(path) = settings.folder.clone().or_else(named) else { return Self::OFF };
        // A `TypeId` depends on the identity of its crate, into which Cargo hashes the version of rustc,
        // the profile, and the versions and features of all dependencies. So it tells apart builds that
        // differ in those.
        let build = (accfuse_compiler::SOURCES, accfuse_sources::source_hash!(), TypeId::of::<B>());
        let folder = Folder::open(&path, settings.limit.unwrap_or(DEFAULT_LIMIT))
            .inspect_err(|error| tracing::warn!(target: "accfuse", %error, ?path, "the kernel cache is off"));
        Self(folder.ok().map(|folder| (folder, fingerprint(&(build, machine)))))
    }

    /// The name of the entry for a key, unless the cache is off.
    pub fn key(&self, key: &impl Hash) -> Key {
        Key(self.0.as_ref().map(|(_, backend)| fingerprint(&(backend, key))))
    }

    /// The value that was kept for a key. If there is none, it is made and kept.
    pub fn get_or_make<T: Serialize + DeserializeOwned>(
        &self,
        key: Key,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (Some((folder, _)), Some(key)) = (&self.0, key.0) else { return make() };
        let name = fingerprint(&(key, type_name::<T>()));
        if let Some(value) = folder.read(name).ok().and_then(|bytes| decode(name, &bytes)) {
            return Ok(value);
        }
        let value = make()?;
        if let Err(error) = encode(name, &value).and_then(|bytes| folder.write(name, &bytes)) {
            tracing::warn!(target: "accfuse", %error, "an entry of the kernel cache was not written");
        }
        Ok(value)
    }
}

/// The hash of all that an entry depends on, or nothing if the cache is off.
#[derive(Clone, Copy, Hash)]
pub struct Key(Option<u128>);

fn encode(name: u128, value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes =
        postcard::to_extend(&(name, value), vec![0; size_of::<u128>()]).map_err(io::Error::other)?;
    let (sum, rest) = bytes.split_at_mut(size_of::<u128>());
    sum.copy_from_slice(&checksum(rest).to_le_bytes());
    Ok(bytes)
}

fn decode<T: DeserializeOwned>(name: u128, bytes: &[u8]) -> Option<T> {
    let (_, rest) =
        bytes.split_first_chunk().filter(|(sum, rest)| u128::from_le_bytes(**sum) == checksum(rest))?;
    let (_, value) = postcard::take_from_bytes::<u128>(rest).ok().filter(|entry| entry.0 == name)?;
    postcard::from_bytes(value).ok()
}
