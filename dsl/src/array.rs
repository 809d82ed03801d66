//! Arrays that hold data.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use accfuse_compiler::fault::Fault;
use accfuse_compiler::ir::Type;
use accfuse_runtime::Column;

use crate::acc::lazy::Operation;
use crate::elem::layout::try_reserve;
use crate::elem::{Columns, types_of};
use crate::shape::{Extents, check_count};
use crate::{Acc, Axis, Dim, Dim0, Dim1, Elem, Error, HostShape, Prim, Result};

/// An array of data, in row-major order.
///
/// It is a value: a clone shares the data and costs little, and a write through
/// [`as_mut_slice`](Self::as_mut_slice) is seen by no clone. A result stays on the device that
/// computed it until it is read. Copies on the host and on devices are made when first needed,
/// and kept.
///
/// ```
/// # use accfuse::prelude::*;
/// let matrix = Array::from_shape_vec((2, 2), vec![1, 2, 3, 4])?;
/// let doubled = Backend::auto()?.run(matrix.acc() * 2)?;
/// assert_eq!(doubled.shape(), (2, 2));
/// assert_eq!(doubled.as_slice()?, [2, 4, 6, 8]);
/// # Ok::<(), accfuse::Error>(())
/// ```
pub struct Array<T, D = Dim1> {
    pub(crate) extents: Extents,
    pub(crate) columns: Columns,
    marker: PhantomData<fn() -> (T, D)>,
}

impl<T: Elem, D: Dim> Array<T, D> {
    pub(crate) fn from_parts(extents: Extents, columns: Columns) -> Self {
        Self { extents, columns, marker: PhantomData }
    }

    /// Not part of the API. The columns must have the types of `T`, and fill the extents.
    #[doc(hidden)]
    pub fn __from_columns(extents: &[u64], columns: Vec<Arc<Column>>) -> Self {
        Self::from_parts(extents.into(), columns.into())
    }

    /// Not part of the API. Its extents and its columns.
    #[doc(hidden)]
    pub fn __columns(&self) -> (&[u64], &[Arc<Column>]) {
        (&self.extents, &self.columns)
    }

    pub(crate) fn adopt(extents: Extents, elements: Vec<T>) -> Result<Self> {
        let mut columns = Columns::new();
        T::split_columns(elements.into(), &mut columns)?;
        Ok(Self::from_parts(extents, columns))
    }

    /// An array of this shape. A vector of primitives goes in without a copy.
    ///
    /// # Errors
    /// `ShapeMismatch` if the shape has another number of elements, `InvalidSize` if it overflows,
    /// and `OutOfMemory` if there is no room to copy the fields of tuples or structs apart.
    #[track_caller]
    pub fn from_shape_vec(shape: impl HostShape<Dim = D>, elements: Vec<T>) -> Result<Self> {
        let (extents, caller) = (shape.host_extents(), Location::caller());
        check_count(&extents, elements.len()).map_err(|error| error.at(caller))?;
        Self::adopt(extents, elements)
    }

    /// The extent of each axis.
    pub fn shape(&self) -> D::Index {
        D::index_from(&self.extents)
    }

    /// The number of elements, at any rank.
    pub fn len(&self) -> usize {
        self.extents.iter().product::<u64>() as usize
    }

    /// Whether it has no element.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A copy of the elements. It fails as [`wait`](Self::wait) does, or for lack of memory.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        T::join_columns(&self.columns, 0..self.len())
    }

    /// The elements as a vector. If the array was made from a vector of primitives and nothing else shares
    /// it, this is that vector, with any updates that a call made in place. Otherwise it is a copy, as from
    /// [`to_vec`](Self::to_vec).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let elements = vec![1, 2, 3];
    /// let address = elements.as_ptr();
    /// let elements = Array::from(elements).into_vec()?;
    /// assert_eq!(elements.as_ptr(), address);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        T::take_vec(&mut self.columns).map_or_else(|| self.to_vec(), Ok)
    }

    /// A copy of the row at `index` of the first axis. Only that row is fetched from a device.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let table = Backend::auto()?.run(sequence::<i32>(6).reshape((3, 2)))?;
    /// assert_eq!((table.row(1)?.to_vec()?, table.row(2)?.row(1)?.value()?), (vec![2, 3], 5));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// `OutOfBounds` if there is no such row. Else it fails as [`to_vec`](Self::to_vec) does.
    #[track_caller]
    pub fn row(&self, index: usize) -> Result<Array<T, D::Smaller>>
    where
        D: Axis,
    {
        let (index, rows, len) = (index as u64, self.extents[0], self.extents[1..].iter().product::<u64>());
        if index >= rows {
            return Err(Error(Fault::OutOfBounds { axis: 0 }.error([index, rows]).at(Location::caller())));
        }
        let part = |(column, ty): (&Arc<Column>, Type)| {
            let bytes = len * u64::from(ty.bytes());
            column.part(index * bytes..(index + 1) * bytes).map_err(Error)
        };
        Ok(Array::from_parts(
            self.extents[1..].into(),
            self.columns.iter().zip(types_of::<T>()).map(part).collect::<Result<_>>()?,
        ))
    }

    /// The elements, fetched to the host if they are not there. It fails as [`wait`](Self::wait) does.
    pub fn as_slice(&self) -> Result<&[T]>
    where
        T: Prim,
    {
        Ok(T::view_column(self.columns[0].bytes().map_err(Error)?))
    }

    /// The elements, for writing. They are copied first if a clone or a graph shares them, and
    /// any copy on a device is dropped. It fails as [`to_vec`](Self::to_vec) does.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]>
    where
        T: Prim,
    {
        if self.unshared_elements()?.is_none() {
            *self = Self::adopt(self.extents.clone(), self.to_vec()?)?;
        }
        Ok(self.unshared_elements()?.expect("nothing shares a fresh copy"))
    }

    fn unshared_elements(&mut self) -> Result<Option<&mut [T]>>
    where
        T: Prim,
    {
        let Some(column) = Arc::get_mut(&mut self.columns[0]) else { return Ok(None) };
        Ok(T::view_column_mut(column.host_mut().map_err(Error)?))
    }

    /// Blocks until the array is computed, wherever it lives.
    ///
    /// # Errors
    /// On a GPU, a fault or a failure of the device that the call did not report itself.
    pub fn wait(&self) -> Result<()> {
        self.columns.iter().try_for_each(|column| column.wait()).map_err(Error)
    }

    /// [`wait`](Self::wait) as a future, for any executor. A thread of the backend does the waiting.
    pub async fn wait_async(&self) -> Result<()> {
        for column in &self.columns {
            column.unblock(Column::wait).await.map_err(Error)?;
        }
        Ok(())
    }

    /// [`to_vec`](Self::to_vec) as a future, for any executor. After it no read of the array blocks.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// async fn squares(backend: &Backend) -> accfuse::Result<Vec<u32>> {
    ///     backend.run(sequence::<u32>(4).map(|x| x * x))?.to_vec_async().await
    /// }
    /// assert_eq!(pollster::block_on(squares(&Backend::auto()?))?, [0, 1, 4, 9]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    pub async fn to_vec_async(&self) -> Result<Vec<T>> {
        for column in &self.columns {
            column.unblock(|column| column.bytes().map(drop)).await.map_err(Error)?;
        }
        self.to_vec()
    }

    /// The array as part of a graph: Accelerate's `use`. Later writes do not reach the graph.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let mut array = Array::from(vec![1, 2]);
    /// let total = array.acc().sum();
    /// array.as_mut_slice()?[0] = 100;
    /// assert_eq!(Backend::auto()?.run(total)?.value()?, 3);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn acc(&self) -> Acc<T, D> {
        let data = Operation::Data {
            extents: self.extents.clone(),
            columns: self.columns.clone(),
            types: types_of::<T>(),
        };
        Acc::new("acc", data, [])
    }
}

impl<T: Elem> Array<T, Dim0> {
    /// The one element. It fails as [`wait`](Self::wait) does.
    pub fn value(&self) -> Result<T> {
        Ok(self.to_vec()?[0])
    }
}

impl<T, D> Clone for Array<T, D> {
    fn clone(&self) -> Self {
        Self { extents: self.extents.clone(), columns: self.columns.clone(), marker: PhantomData }
    }
}

/// Shows the type and shape only, since reading the elements may block or fail. `Display` shows them.
impl<T, D> fmt::Debug for Array<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Array<{}>{:?}", std::any::type_name::<T>(), self.extents)
    }
}

/// It panics where [`Array::from_shape_vec`] is out of memory.
impl<T: Elem> From<Vec<T>> for Array<T> {
    fn from(elements: Vec<T>) -> Self {
        Self::adopt(elements.len().host_extents(), elements).expect("there is room for the array")
    }
}

/// It panics if there is no room for the elements.
impl<T: Elem> FromIterator<T> for Array<T> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        // `Vec::from_iter` would abort the process instead.
        let (mut elements, mut collected) = (elements.into_iter().fuse(), Vec::new());
        while let Some(element) = elements.next() {
            let promised = elements.size_hint().0.saturating_add(1);
            try_reserve(&mut collected, promised).expect("there is room for the array");
            collected.push(element);
            let room = collected.capacity() - collected.len();
            collected.extend(elements.by_ref().take(room));
        }
        collected.into()
    }
}
