"""Calls of a space's or a metric's methods on many points, vectorised or not."""

import math
from collections.abc import Callable
from time import perf_counter

import geomstats.backend as gs
import numpy as np
from tqdm import tqdm

from geomstats_msvm._typing import Array, Space

# A batch is split into calls of about this duration, so that progress can be shown.
_TARGET_SECONDS_PER_CALL = 0.1
# A progress bar appears if one point takes longer than this.
_SLOW_SECONDS_PER_POINT = 2e-3
# A fit takes the logs of all samples about this many times.
_LOG_PASSES_PER_FIT = 20
# A batched result that differs from that of a single point by over this fraction of the
# largest result is wrong.
_BATCH_RTOL = 1e-8
# These errors show that a method does not accept the axes of its arguments.
_SHAPE_ERRORS = (ValueError, TypeError, IndexError, AssertionError, RuntimeError)


def is_geomstats_class(any_class: type) -> bool:
    """Return whether geomstats, and not a user, has defined `any_class`."""
    return any_class.__module__.startswith("geomstats.")


class MetricCaller:
    """Calls the methods of one space and its metric, and shows progress if it is slow.

    A user's method may accept only one point, or broadcast a batch wrongly. So each
    batch's result is compared with calls on single points. After the first failure or
    difference, the method is called on one point at a time.

    Attributes
    ----------
    is_vectorised : bool
        Whether geomstats defines all the methods, so that they need no comparison.
    """

    def __init__(self, space: Space, metric: Space) -> None:
        self._metric_name = type(metric).__name__
        method_owners = [space, metric, getattr(metric, "diffeo", metric)]
        self.is_vectorised = all(
            is_geomstats_class(type(owner)) for owner in method_owners
        )
        self._seconds_per_point: dict[str, float] = {}
        self._unvectorised_names: set[str] = set()

    def call_on_points(
        self,
        method: Callable,
        stacked_arguments: list[Array],
        result_size: int,
        base_point: Array | None = None,
    ) -> Array:
        """Call `method` for each point, and return an array of [n_points, result_size].

        Each of `stacked_arguments` has shape [n_points, *point_shape]. `base_point`, if
        any, is the last argument of every call. The chunks are as large as the progress
        bar allows.
        """
        method_name = getattr(method, "__name__", "diffeo")
        bound_method = _BoundMethod(method, base_point, result_size)
        n_points = len(stacked_arguments[0])
        chunk_results = []
        n_done = 0
        progress_bar = None
        while n_done < n_points:
            seconds_per_point = self._seconds_per_point.get(method_name, 0.0)
            start_time = perf_counter()
            if progress_bar is None and seconds_per_point > _SLOW_SECONDS_PER_POINT:
                progress_bar = self._open_progress_bar(method_name, n_points, n_done)

            # The first call times a single point.
            chunk_size = 1
            if seconds_per_point:
                chunk_size = math.ceil(_TARGET_SECONDS_PER_CALL / seconds_per_point)
            chunk_size = min(chunk_size, n_points - n_done)
            chunk_slice = slice(n_done, n_done + chunk_size)
            arguments = [argument[chunk_slice] for argument in stacked_arguments]
            chunk_results.append(
                self._call_on_chunk(bound_method, method_name, arguments)
            )

            # The estimate at most halves, since one fast point, such as the base point
            # itself, is not representative.
            elapsed_per_point = (perf_counter() - start_time) / chunk_size
            self._seconds_per_point[method_name] = max(
                elapsed_per_point, seconds_per_point / 2
            )
            n_done += chunk_size
            if progress_bar is not None:
                progress_bar.update(chunk_size)
        return np.concatenate(chunk_results)

    def _call_on_chunk(
        self, method: _BoundMethod, method_name: str, arguments: list[Array]
    ) -> Array:
        if self.is_vectorised:
            return method.call_on_batch(arguments)
        n_points = len(arguments[0])
        if n_points > 1 and method_name not in self._unvectorised_names:
            results = method.try_batch(arguments)
            if results is not None:
                return results
            self._unvectorised_names.add(method_name)
        return np.array(
            [method.call_on_point(arguments, index) for index in range(n_points)]
        )

    def _open_progress_bar(self, method_name: str, n_points: int, n_done: int) -> tqdm:
        title = f"{self._metric_name}.{method_name}"
        if method_name == "log":
            seconds_per_point = self._seconds_per_point[method_name]
            fit_seconds = _LOG_PASSES_PER_FIT * seconds_per_point * n_points
            fit_duration = tqdm.format_interval(fit_seconds)
            title += f" (at this rate a fit takes about {fit_duration})"
        return tqdm(desc=title, total=n_points, initial=n_done, leave=False, delay=0.1)


class _BoundMethod:
    """A method with its base point, if any, and the size of its result for a point."""

    def __init__(
        self, method: Callable, base_point: Array | None, result_size: int
    ) -> None:
        self._method = method
        self._last_arguments = [] if base_point is None else [base_point]
        self._result_size = result_size

    def _call_with_numpy(self, arguments: list[Array]) -> Array:
        """Pass copies, since a method may modify its arguments, on any backend."""
        backend_arguments = [
            gs.from_numpy(argument.copy())
            for argument in arguments + self._last_arguments
        ]
        return np.asarray(self._method(*backend_arguments))

    def call_on_batch(self, arguments: list[Array]) -> Array:
        """Call the method once, and return an array of [n_points, result_size]."""
        results = self._call_with_numpy(arguments)
        return results.reshape(len(arguments[0]), self._result_size)

    def call_on_point(self, arguments: list[Array], index: int) -> Array:
        """Call the method on one point, or on a batch of one if it needs a batch."""
        try:
            result = self._call_with_numpy([argument[index] for argument in arguments])
            return result.reshape(self._result_size)
        except _SHAPE_ERRORS as point_error:
            try:
                return self.call_on_batch([values[[index]] for values in arguments])[0]
            except _SHAPE_ERRORS:
                raise point_error from None

    def try_batch(self, arguments: list[Array]) -> Array | None:
        """Return the results of one call on the batch, or None if they are wrong.

        The largest and the median result are compared with calls on their points. An
        error of broadcasting can spare either, such as a zero vector's.
        """
        try:
            with np.errstate(all="ignore"):
                results = self.call_on_batch(arguments)
        except _SHAPE_ERRORS:
            return None
        if not np.isfinite(results).all():
            return None
        magnitudes = np.abs(results).max(axis=1)
        sorted_indices = magnitudes.argsort()
        for index in sorted_indices[[-1, (len(results) - 1) // 2]]:
            point_result = self.call_on_point(arguments, index)
            errors = np.abs(np.subtract(results[index], point_result, dtype=complex))
            if not errors.max() <= _BATCH_RTOL * magnitudes.max():
                return None
        return results
