//! Sharded arrays on disk.
//!
//! A folder has `array.json`, which names a folder of shards beside it. A save writes a new folder of shards, and
//! only then replaces that file. Shard `k` has a file `k.c` for each column `c`: its rows as they are in memory, in
//! blocks of 1 MiB, each followed by a checksum. So any rows can be read and checked alone.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use accfuse::{Array, Axis, Elem};
use accfuse_compiler::fault::{byte_count, element_count};
use accfuse_compiler::ir::Type;
use accfuse_compiler::shard::even_share;
use accfuse_compiler::{Error, ErrorKind, Result, checksum, fingerprint};
use accfuse_runtime::{Column, Input};
use serde::{Deserialize, Serialize};

use crate::column::{Shard, identity, own_columns, types};
use crate::group::{Collective, Group};

const VERSION: u32 = 1;
const MANIFEST: &str = "array.json";
const SHARDS_PREFIX: &str = "accfuse-shards-";
const BLOCK_BYTES: u64 = 1 << 20;
const SUM_BYTES: u64 = size_of::<u128>() as u64;

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize, Hash)]
struct Manifest {
    version: u32,
    element: String,
    shape: Vec<u64>,
    /// It names the folder of the shards, and differs for each save.
    generation: u64,
    /// The number of rows in each shard.
    shards: Vec<u64>,
}

impl Manifest {
    /// The 128-bit XXH3 of a block, mixed with a hash of the generation, the shape and the block's `place`:
    /// its shard, column and number. So swapped files and a damaged shape are detected too.
    fn checksum(&self, block: &[u8], place: [u64; 3]) -> [u8; SUM_BYTES as usize] {
        let place = [&[self.generation], &place[..], &self.shape].concat();
        (checksum(block) ^ checksum(bytemuck::cast_slice(&place))).to_le_bytes()
    }
}

fn shards_folder(folder: &Path, generation: u64) -> PathBuf {
    folder.join(format!("{SHARDS_PREFIX}{generation}"))
}

fn failure(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| match error.kind() {
        io::ErrorKind::UnexpectedEof => damage(path, "it is cut short"),
        _ => Error::new(ErrorKind::Io, format!("{}: {error}", path.display())),
    }
}

fn damage(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidData, format!("{}: {problem}", path.display()))
}

/// Flushes a folder's entries to disk, so that they survive a crash of the machine.
fn sync(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// The generations that have a folder of shards.
fn generations(folder: &Path) -> io::Result<Vec<u64>> {
    let number = |entry: io::Result<fs::DirEntry>| {
        entry.ok()?.file_name().to_str()?.strip_prefix(SHARDS_PREFIX)?.parse().ok()
    };
    Ok(fs::read_dir(folder)?.filter_map(number).collect())
}

/// Removes the shards of saves that were replaced or cut short. If the manifest is unreadable, it removes
/// nothing. Errors are ignored: what stays only takes up space, and the next save tries again.
fn remove_unused(folder: &Path) {
    let used = match fs::read(folder.join(MANIFEST)).map(|text| serde_json::from_slice(&text)) {
        Ok(Ok(Manifest { version: VERSION, generation, .. })) => Some(generation),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        _ => return,
    };
    for generation in generations(folder).into_iter().flatten().filter(|&other| Some(other) != used) {
        _ = fs::remove_dir_all(shards_folder(folder, generation));
    }
}

pub fn save<T: Elem, D: Axis>(group: &Arc<Group>, array: &Array<T, D>, folder: &Path) -> Result<()> {
    let ((extents, columns), is_first) = (array.__columns(), group.process == 0);
    group.collectively(Collective::new("saving an array", &(T::structure(), extents)), |comm| {
        let inputs = Vec::from_iter(columns.iter().map(|column| Input::Shared(Cow::Borrowed(column))));
        comm.mark(identity(group, &inputs)? as u64).barrier()?;
        let (rows, columns) = own_columns(group, columns, extents[0])?;
        let mut manifest = Manifest {
            version: VERSION,
            element: T::structure(),
            shape: extents.into(),
            generation: 0,
            shards: Vec::new(),
        };
        let path = folder.join(MANIFEST);
        if is_first {
            let old =
                fs::create_dir_all(folder).and_then(|()| generations(folder)).map_err(failure(folder))?;
            manifest.generation = old.iter().max().map_or(0, |last| last.wrapping_add(1));
            remove_unused(folder);
            fs::create_dir(shards_folder(folder, manifest.generation)).map_err(failure(folder))?;
        }
        let all = comm.all_gather(&[[manifest.generation, rows.end - rows.start]])?;
        (manifest.generation, manifest.shards) = (all[0][0], all.iter().map(|own| own[1]).collect());
        let shards = shards_folder(folder, manifest.generation);
        for (k, column) in columns.iter().enumerate() {
            let path = shards.join(format!("{}.{k}", group.process));
            write_column(&path, &manifest, [group.process as u64, k as u64], column.bytes()?)
                .map_err(failure(&path))?;
        }
        comm.barrier()?;
        if is_first {
            replace(&path, &shards, &manifest).and_then(|()| sync(folder)).map_err(failure(&path))?;
            remove_unused(folder);
        }
        Ok(())
    })
}

fn write_column(path: &Path, manifest: &Manifest, [shard, column]: [u64; 2], bytes: &[u8]) -> io::Result<()> {
    let mut file = BufWriter::new(File::create_new(path)?);
    for (k, block) in (0..).zip(bytes.chunks(BLOCK_BYTES as usize)) {
        file.write_all(block)?;
        file.write_all(&manifest.checksum(block, [shard, column, k]))?;
    }
    file.into_inner()?.sync_all()
}

fn replace(path: &Path, shards: &Path, manifest: &Manifest) -> io::Result<()> {
    let draft = shards.join(MANIFEST);
    let mut file = File::create_new(&draft)?;
    file.write_all(&serde_json::to_vec_pretty(manifest)?)?;
    file.sync_all()?;
    sync(shards)?;
    sync(shards.parent().unwrap_or(shards))?;
    fs::rename(draft, path)
}

pub fn open<T: Elem, D: Axis>(group: &Arc<Group>, folder: &Path) -> Result<Array<T, D>> {
    group.collectively(Collective::new("opening an array", &(T::structure(), D::RANK)), |comm| {
        let manifest = read_manifest::<T, D>(&folder.join(MANIFEST))?;
        comm.mark(fingerprint(&manifest) as u64).barrier()?;
        let rows = even_share(manifest.shape[0], group.process as u64, group.processes as u64);
        let column = |(k, ty): (u64, Type)| {
            let local = read_rows(group, folder, &manifest, (k, ty), &rows)?;
            Ok(Shard::column((group, comm), local, rows.clone(), (&manifest.shape, ty.bytes().into())))
        };
        Ok(Array::__from_columns(
            &manifest.shape,
            (0..).zip(types::<T>()).map(column).collect::<Result<_>>()?,
        ))
    })
}

fn read_manifest<T: Elem, D: Axis>(path: &Path) -> Result<Manifest> {
    let text = fs::read(path).map_err(failure(path))?;
    let Versioned { version } = serde_json::from_slice(&text).map_err(|error| damage(path, error))?;
    if version != VERSION {
        return Err(damage(
            path,
            format_args!(
                "it has format version {version}, but this release of accfuse reads version {VERSION}"
            ),
        ));
    }
    let manifest: Manifest = serde_json::from_slice(&text).map_err(|error| damage(path, error))?;
    let (Manifest { element, shape, shards, .. }, wanted) = (&manifest, T::structure());
    if *element != wanted || shape.len() != D::RANK {
        let ranks = [shape.len(), D::RANK];
        return Err(damage(
            path,
            format_args!(
                "the array is {element} of rank {}, but {wanted} of rank {} was asked for",
                ranks[0], ranks[1]
            ),
        ));
    }
    let count = element_count(shape).map_err(|error| damage(path, error))?;
    types::<T>()
        .into_iter()
        .try_for_each(|ty| byte_count(ty, count).map(drop))
        .map_err(|error| damage(path, error))?;
    if shards.iter().copied().try_fold(0, u64::checked_add) != Some(shape[0]) {
        return Err(damage(path, "its shards do not add up to its shape"));
    }
    Ok(manifest)
}

fn read_rows(
    group: &Group,
    folder: &Path,
    manifest: &Manifest,
    (column, ty): (u64, Type),
    rows: &Range<u64>,
) -> Result<Arc<Column>> {
    let row_bytes = manifest.shape[1..].iter().product::<u64>().saturating_mul(ty.bytes().into());
    let mut target = group.host().allocate(((rows.end - rows.start) * row_bytes) as usize)?;
    let (mut room, mut first, mut buffer) = (target.bytes_mut(), 0, Vec::new());
    for (shard, &count) in (0..).zip(&manifest.shards) {
        let [start, end] =
            [rows.start, rows.end].map(|row| (row.clamp(first, first + count) - first) * row_bytes);
        let (path, size) =
            (shards_folder(folder, manifest.generation).join(format!("{shard}.{column}")), count * row_bytes);
        first += count;
        if start == end {
            continue;
        }
        let mut file = File::open(&path).map_err(failure(&path))?;
        file.seek(SeekFrom::Start(start / BLOCK_BYTES * (BLOCK_BYTES + SUM_BYTES)))
            .map_err(failure(&path))?;
        for k in start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES) {
            let block = k * BLOCK_BYTES..size.min((k + 1) * BLOCK_BYTES);
            buffer.resize((block.end - block.start + SUM_BYTES) as usize, 0);
            file.read_exact(&mut buffer).map_err(failure(&path))?;
            let (bytes, sum) = buffer.split_at(buffer.len() - SUM_BYTES as usize);
            if *sum != manifest.checksum(bytes, [shard, column, k])
                || ty == Type::Bool && bytes.iter().any(|&byte| byte > 1)
            {
                return Err(damage(
                    &path,
                    format_args!("it is damaged: block {k} does not have its checksum"),
                ));
            }
            let wanted = &bytes[(start.max(block.start) - block.start) as usize
                ..(end.min(block.end) - block.start) as usize];
            room.split_off_mut(..wanted.len()).expect("the shards add up").copy_from_slice(wanted);
        }
    }
    Ok(Column::on_host(target))
}
