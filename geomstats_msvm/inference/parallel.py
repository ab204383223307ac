"""The parallel loop for permutations, folds and resamples."""

import math
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import batched, chain
from typing import Any

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from geomstats_msvm._progress import make_progress_bar

# Enough tasks to balance the load, and to update the progress bar.
_TASKS_PER_WORKER = 4
# A shorter run shows no progress bar.
_PROGRESS_DELAY_SECONDS = 5


def parallel_map[Result](
    function: Callable[[Any], Result],
    items: Collection[Any],
    n_jobs: int | None,
    verbose: bool,
    description: str,
) -> Iterator[Result]:
    """Yield ``function(item)`` in order, with a progress bar if the run is long.

    Each worker gets a few large tasks, however many items there are. The data that
    `function` holds is sent once to each worker of a cluster.
    """
    results: Iterator[Result]
    if effective_n_jobs(n_jobs) == 1:
        results = map(function, items)
    else:
        results = _map_on_workers(function, items, n_jobs)
    yield from make_progress_bar(
        results,
        desc=description,
        total=len(items),
        delay=_PROGRESS_DELAY_SECONDS,
        verbose=verbose,
    )


def _map_on_workers[Result](
    function: Callable[[Any], Result], items: Collection[Any], n_jobs: int | None
) -> Iterator[Result]:
    n_tasks = _TASKS_PER_WORKER * effective_n_jobs(n_jobs)
    batch_size = max(math.ceil(len(items) / n_tasks), 1)

    # Data that joblib scatters over a Dask cluster is lost if its worker dies. So each
    # batch is bound into its task, and the function is itself the result of a task:
    # the scheduler can recompute either.
    backend, _ = get_active_backend()
    dask_client = getattr(backend, "client", None)
    if dask_client is not None:
        function = dask_client.submit(partial(_return_argument, function), pure=False)
    tasks = (
        delayed(partial(_map_batch, batch))(function)
        for batch in batched(items, batch_size, strict=False)
    )
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = Parallel(n_jobs=n_jobs, return_as=return_as, batch_size=1)
    return chain.from_iterable(parallel(tasks))


def _return_argument[Value](value: Value) -> Value:
    return value


def _map_batch[Result](batch: tuple, function: Callable[[Any], Result]) -> list[Result]:
    return [function(item) for item in batch]
