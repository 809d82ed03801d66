//! Means and variances. Those of `f16`s are computed in `f32`, and rounded once.

use crate::{Acc, Axis, Dim, Exp, Float, Scalar};

impl<T: Float, D: Axis> Acc<T, D> {
    /// The mean of each row, which is NaN for an empty one. It is as accurate as a [`sum`](Self::sum).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1.0f32, 2.0, 4.0, 8.0])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.mean())?.to_vec()?, [1.5, 6.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "average")]
    #[track_caller]
    pub fn mean(&self) -> Acc<T, D::Smaller> {
        self.map(Exp::working).sum_over(&self.row_len())
    }

    /// The population variance of each row: the mean of the squared distances from its mean. Its
    /// [`sqrt`](Self::sqrt) is the standard deviation. The mean is subtracted first, so a large mean costs no
    /// accuracy.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from(vec![1001.0f32, 1003.0, 1005.0, 1007.0]).acc();
    /// assert_eq!(Backend::auto()?.run(x.variance())?.value()?, 5.0);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias("var", "std"))]
    #[track_caller]
    pub fn variance(&self) -> Acc<T, D::Smaller> {
        self.squared_deviations().sum_over(&self.row_len())
    }

    /// The [`variance`](Self::variance) with Bessel's correction, which divides by one less. Fewer than two
    /// elements give NaN.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(Array::from(vec![1.0f32, 3.0, 5.0]).acc().sample_variance())?.value()?, 4.0);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn sample_variance(&self) -> Acc<T, D::Smaller> {
        self.squared_deviations().sum_over(&(self.row_len().max(1) - 1))
    }

    #[track_caller]
    fn squared_deviations(&self) -> Acc<T::Working, D> {
        let numbers = self.map(Exp::working);
        let len = self.row_len();
        let means = numbers.sum().map(|sum| sum / len.get().cast::<T::Working>());
        let centres = Acc::<T::Working, D>::from_coordinates("variance", self.extent_list(), |at| {
            means.at_coordinates(&at[..D::RANK - 1])
        });
        numbers.zip_with(&centres, |x, mean| (x - mean) * (x - mean))
    }

    /// The sum of each row divided by `count`, rounded to `N`.
    #[track_caller]
    fn sum_over<N: Float<Working = T>>(&self, count: &Scalar<usize>) -> Acc<N, D::Smaller> {
        self.sum().map(|sum| (sum / count.get().cast::<T>()).narrowed::<N>())
    }
}

impl<T: Float, D: Dim> Acc<T, D> {
    /// The [`mean`](Self::mean) of all elements.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(fill((2, 2), 3.0f32).mean_all())?.value()?, 3.0);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn mean_all(&self) -> Scalar<T> {
        self.flatten().mean()
    }

    /// The [`variance`](Self::variance) of all elements.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1.0f32, 1.0, 3.0, 3.0])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.variance_all())?.value()?, 1.0);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn variance_all(&self) -> Scalar<T> {
        self.flatten().variance()
    }
}
