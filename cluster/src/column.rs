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
use crate::group::{Collective, Communicator, Group};

/// A column of which this process holds some rows.
pub struct Shard {
    group: Arc<Group>,
    /// Identifies the column: it is the same on all processes, and no other column has it.
    id: [u64; 2],
    local: Arc<Column>,
    rows: Range<u64>,
    row_bytes: u64,
    /// The size of the whole column, in bytes.
    size: u64,
}

impl Shard {
    /// The sharded column of which this process holds `rows`, in `local`. `extents` are those of the whole
    /// array.
    pub fn column(
        (group, comm): (&Arc<Group>, &mut Communicator),
        local: Arc<Column>,
        rows: Range<u64>,
        (extents, element_bytes): (&[u64], u64),
    ) -> Arc<Column> {
        let row_bytes = extents[1..].iter().product::<u64>().saturating_mul(element_bytes);
        let size = row_bytes.saturating_mul(extents[0]);
        Column::on_device(Arc::new(Self {
            group: group.clone(),
            id: comm.fresh_id(),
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
}

/// The rows that this process holds of a column with `height` rows, and those rows as a column. A column that is
/// not sharded gives a copy of its [`share`].
///
/// If nothing else holds a sharded column, nothing else holds the result, so a stage may update it in place.
pub fn own_column(
    group: &Arc<Group>,
    mut column: Arc<Column>,
    height: u64,
) -> Result<(Range<u64>, Arc<Column>)> {
    let is_own = |shard: &Shard| Arc::ptr_eq(&shard.group, group);
    if let Some(shard) = Arc::get_mut(&mut column).and_then(|column| column.take_device(is_own)) {
        return Ok((shard.rows, shard.local));
    }
    if let Some(shard) = Shard::of(group, &column) {
        return Ok((shard.rows.clone(), shard.local.clone()));
    }
    let rows = share(group, height);
    let own = column.part(bytes_of_rows(&rows, height, column.size()))?;
    Ok((rows, own))
}

/// [`own_column`] of each column of an array. All columns of an array are split at the same rows.
pub fn own_columns(
    group: &Arc<Group>,
    columns: &[Arc<Column>],
    height: u64,
) -> Result<(Range<u64>, Vec<Arc<Column>>)> {
    let (mut rows, mut own) = (share(group, height), Vec::new());
    for column in columns {
        let (held, local) = own_column(group, column.clone(), height)?;
        rows = held;
        own.push(local);
    }
    Ok((rows, own))
}

/// [`own_column`] for the argument of a call. The share of a borrowed whole is borrowed too, and not copied.
pub fn own_input<'a>(group: &Arc<Group>, input: Input<'a>, height: u64) -> Result<(Range<u64>, Input<'a>)> {
    let whole = match input {
        Input::Borrowed(bytes) => bytes,
        Input::Shared(Cow::Borrowed(column)) if Shard::of(group, column).is_none() => column.bytes()?,
        Input::Shared(column) => {
            let (rows, own) = own_column(group, column.into_owned(), height)?;
            return Ok((rows, Input::Shared(Cow::Owned(own))));
        }
    };
    let rows = share(group, height);
    let bytes = bytes_of_rows(&rows, height, whole.len() as u64);
    Ok((rows, Input::Borrowed(&whole[bytes.start as usize..bytes.end as usize])))
}

/// A hash of some columns, by which the processes check that they were given the same arrays. Without the
/// check, a process that passed its own shard as the whole, or a shard of another array, would get a wrong
/// result.
pub fn identity(group: &Arc<Group>, columns: &[Input]) -> Result<u128> {
    let hash = |input: &Input| match input.column().and_then(|column| Shard::of(group, column)) {
        Some(shard) => Ok(fingerprint(&shard.id)),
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

/// The rows that this process takes of an array that is not sharded.
fn share(group: &Group, rows: u64) -> Range<u64> {
    let (process, processes) = (group.process as u64, group.processes as u64);
    if !group.is_rough || processes == 1 {
        return even_share(rows, process, processes);
    }
    // Uneven shares for tests. Which of them is empty, and which is longest, changes with the number of rows.
    let start = |process: u64| (0..process).map(|other| (other + rows) % (processes + 1)).sum::<u64>();
    let place =
        |process| (u128::from(rows) * u128::from(start(process)) / u128::from(start(processes))) as u64;
    place(process)..place(process + 1)
}

/// The bytes that `rows` take up in a column of `height` rows and `size` bytes.
fn bytes_of_rows(rows: &Range<u64>, height: u64, size: u64) -> Range<u64> {
    let row_bytes = size.checked_div(height).unwrap_or(0);
    rows.start * row_bytes..rows.end * row_bytes
}

/// Makes one sharded array of a shard from each process, and returns its extents and its columns. Each local
/// column comes with the size of its elements.
pub fn join(
    comm: &mut Communicator,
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
    let all = comm.all_gather(extents)?;
    let shapes = Vec::from_iter(all.chunks(extents.len()));
    if let Some(other) = shapes.iter().position(|shape| shape[1..] != shapes[0][1..]) {
        let message = format!(
            "the shards of processes 0 and {other} have the shapes {:?} and {:?}, but may differ only in their first extent",
            shapes[0], shapes[other]
        );
        return Err(comm.common_error(ErrorKind::ShapeMismatch, message));
    }
    let rows = |shapes: &[&[u64]]| shapes.iter().map(|shape| shape[0]).fold(0, u64::saturating_add);
    let (start, whole) = (rows(&shapes[..group.process]), [&[rows(&shapes)], &extents[1..]].concat());
    element_count(&whole)?;
    let column = |(size, local): &(u64, Arc<Column>)| {
        Shard::column((group, comm), local.clone(), start..start + extents[0], (&whole, *size))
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
        self.group.collectively(Collective::new("reading a sharded array", &(self.id, &bytes)), |comm| {
            let held = [self.rows.start, self.rows.end - self.rows.start].map(|rows| rows * self.row_bytes);
            let (ranges, local) =
                ([held, [bytes.start, bytes.end - bytes.start]], Input::Shared(Cow::Borrowed(&self.local)));
            let block = fetch(comm, &[self.size], ranges.as_flattened(), &[(1, &local)])?.remove(0);
            block.map_or_else(|| self.group.host().copy(self.local.bytes()?), Ok)
        })
    }

    /// Runs the job at once. A download is a collective, and another thread could start it out of order.
    fn in_background(&self, job: Job) -> Result<()> {
        job();
        Ok(())
    }

    fn is_stranded(&self) -> bool {
        false
    }
}
