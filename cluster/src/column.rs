//! Sharded columns. To the rest of accfuse, one is a column on a device, and reading it is a collective.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use accfuse::Elem;
use accfuse_compiler::fault::element_count;
use accfuse_compiler::ir::Type;
use accfuse_compiler::shard::even_share;
use accfuse_compiler::{Error, ErrorKind, Result, checksum, fingerprint};
use accfuse_runtime::{Column, DeviceColumn, HostBuffer, Input, Job};

use crate::fetch::fetch;
use crate::group::{Group, Meeting, Topic};

/// A column of which this process holds some rows.
pub struct Shard {
    group: Arc<Group>,
    /// The same on all processes, and for no other column.
    name: [u64; 2],
    pub local: Arc<Column>,
    pub rows: Range<u64>,
    row_bytes: u64,
    /// The bytes of the whole.
    size: u64,
}

impl Shard {
    /// The column of an array with these extents, whose elements have `element_bytes`.
    pub fn column(
        (group, meeting): (&Arc<Group>, &mut Meeting),
        local: Arc<Column>,
        rows: Range<u64>,
        (extents, element_bytes): (&[u64], u64),
    ) -> Arc<Column> {
        let row_bytes = extents[1..].iter().product::<u64>().saturating_mul(element_bytes);
        let size = row_bytes.saturating_mul(extents[0]);
        Column::on_device(Arc::new(Self {
            group: group.clone(),
            name: meeting.name(),
            local,
            rows,
            row_bytes,
            size,
        }))
    }

    /// The shard of a column, if it is sharded on this cluster.
    pub fn of(group: &Arc<Group>, column: &Column) -> Option<Arc<Self>> {
        column.existing_copy(|shard: &Self| Arc::ptr_eq(&shard.group, group))
    }

    /// The local column and its rows. It is the only holder of that if it was of the whole.
    pub fn take(
        group: &Arc<Group>,
        mut column: Arc<Column>,
    ) -> Result<(Arc<Column>, Range<u64>), Arc<Column>> {
        let is_own = |shard: &Self| Arc::ptr_eq(&shard.group, group);
        match Arc::get_mut(&mut column).and_then(|column| column.take_device(is_own)) {
            Some(shard) => Ok((shard.local, shard.rows)),
            None => {
                Self::of(group, &column).map(|shard| (shard.local.clone(), shard.rows.clone())).ok_or(column)
            }
        }
    }

    /// The rows of an array that this process holds, and their columns.
    pub fn own_rows(
        group: &Arc<Group>,
        extents: &[u64],
        columns: &[Arc<Column>],
    ) -> Result<(Range<u64>, Vec<Arc<Column>>)> {
        let first = columns.first().and_then(|column| Self::of(group, column));
        let rows = first.map_or_else(|| share(group, extents[0]), |shard| shard.rows.clone());
        let own = |column: &Arc<Column>| match Self::of(group, column) {
            Some(shard) => Ok(shard.local.clone()),
            None => column.part(bytes_of_rows(&rows, extents[0], column.size())),
        };
        Ok((rows.clone(), columns.iter().map(own).collect::<Result<_>>()?))
    }
}

/// A hash of some columns, which is the same on all processes unless they mean different arrays. A process that
/// passes its own shard as if it were the whole, or a shard of another array, would else get a wrong result.
pub fn identity(group: &Arc<Group>, columns: &[Input]) -> Result<u128> {
    let hash = |input: &Input| match input.column().and_then(|column| Shard::of(group, column)) {
        Some(shard) => Ok(fingerprint(&shard.name)),
        None => input.bytes().map(checksum),
    };
    Ok(fingerprint(&columns.iter().map(hash).collect::<Result<Vec<_>>>()?))
}

/// The types of the columns of an element.
pub fn types<T: Elem>() -> Vec<Type> {
    let mut types = Vec::new();
    T::column_types(&mut types);
    types
}

/// This process's part of an array that every process has.
pub fn share(group: &Group, rows: u64) -> Range<u64> {
    let (process, processes) = (group.process as u64, group.processes as u64);
    if !group.is_rough || processes == 1 {
        return even_share(rows, process, processes);
    }
    // Which share is empty, and how the others compare, changes with the number of rows.
    let start = |process: u64| (0..process).map(|other| (other + rows) % (processes + 1)).sum::<u64>();
    let place =
        |process| (u128::from(rows) * u128::from(start(process)) / u128::from(start(processes))) as u64;
    place(process)..place(process + 1)
}

/// Where some rows are in a column that has so many in `size` bytes.
pub fn bytes_of_rows(rows: &Range<u64>, all: u64, size: u64) -> Range<u64> {
    let row_bytes = size.checked_div(all).unwrap_or(0);
    rows.start * row_bytes..rows.end * row_bytes
}

/// The extents and the columns of the array whose shards these are.
pub fn join(
    meeting: &mut Meeting,
    group: &Arc<Group>,
    extents: &[u64],
    columns: &[(u64, Arc<Column>)],
) -> Result<(Vec<u64>, Vec<Arc<Column>>)> {
    if columns.iter().any(|(_, column)| Shard::of(group, column).is_some()) {
        return Err(Error::new(
            ErrorKind::InvalidProgram,
            "the array that was given as a shard is sharded already",
        ));
    }
    let all = meeting.all_gather(extents)?;
    let shapes = Vec::from_iter(all.chunks(extents.len()));
    if let Some(other) = shapes.iter().position(|shape| shape[1..] != shapes[0][1..]) {
        let message = format!(
            "the shards of processes 0 and {other} have the shapes {:?} and {:?}, but may differ only in their first extent",
            shapes[0], shapes[other]
        );
        return Err(meeting.refuse(ErrorKind::ShapeMismatch, message));
    }
    let rows = |shapes: &[&[u64]]| shapes.iter().map(|shape| shape[0]).fold(0, u64::saturating_add);
    let (start, whole) = (rows(&shapes[..group.process]), [&[rows(&shapes)], &extents[1..]].concat());
    element_count(&whole)?;
    let column = |(size, local): &(u64, Arc<Column>)| {
        Shard::column((group, meeting), local.clone(), start..start + extents[0], (&whole, *size))
    };
    let columns = columns.iter().map(column).collect();
    Ok((whole, columns))
}

impl DeviceColumn for Shard {
    fn wait(&self) -> Result<()> {
        self.local.wait()
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn download(&self, bytes: Range<u64>) -> Result<HostBuffer> {
        self.group.collectively(Topic::new("reading a sharded array", &(self.name, &bytes)), |meeting| {
            let held = [self.rows.start, self.rows.end - self.rows.start].map(|rows| rows * self.row_bytes);
            let (ranges, local) =
                ([held, [bytes.start, bytes.end - bytes.start]], Input::Shared(Cow::Borrowed(&self.local)));
            let block = fetch(meeting, &[self.size], ranges.as_flattened(), &[(1, &local)])?.remove(0);
            block.map_or_else(|| self.group.host().copy(self.local.bytes()?), Ok)
        })
    }

    /// The processes must keep their order, so no other thread may do it.
    fn in_background(&self, job: Job) -> Result<()> {
        job();
        Ok(())
    }

    fn is_stranded(&self) -> bool {
        false
    }
}
