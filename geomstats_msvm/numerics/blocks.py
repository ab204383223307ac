"""Split work into cache-sized blocks, and run the blocks on a thread pool."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import accumulate, pairwise

from threadpoolctl import ThreadpoolController

# A worker thread starts with an empty context, so nested calls run sequentially.
_active_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar(
    "active_pool", default=None
)


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _get_thread_pool(n_threads: int, process_id: int) -> ThreadPoolExecutor:
    """Return a cached pool. `process_id` is in the key, as a fork loses the threads."""
    return ThreadPoolExecutor(n_threads)


@contextmanager
def use_block_threads() -> Iterator[None]:
    """Limit BLAS to one thread, and let `map_blocks` use its threads instead.

    BLAS gains nothing from threads on small matrices, and its idle threads busy-wait.
    The pool's size is the BLAS thread limit, which users, joblib and Dask set. Outside
    the main thread the caller already runs in parallel, so this has no effect.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    blas_controller = _get_blas_controller()
    thread_limits = [library.num_threads for library in blas_controller.lib_controllers]
    n_threads = min(thread_limits, default=1)
    if not is_main_thread or n_threads == 1:
        yield
        return
    with blas_controller.limit(limits=1):
        token = _active_pool.set(_get_thread_pool(n_threads, os.getpid()))
        try:
            yield
        finally:
            _active_pool.reset(token)


def split_range(length: int, block_length: int) -> list[slice]:
    """Split ``range(length)`` into near-equal slices of at most `block_length` items.

    Several slices are rounded up to an even number, which balances two threads. The
    slices do not depend on the number of threads, so neither do results.
    """
    n_blocks = math.ceil(length / max(block_length, 1))
    if n_blocks <= 1:
        return [slice(0, length)]
    n_blocks = min(n_blocks + n_blocks % 2, length)
    boundaries = [length * index // n_blocks for index in range(n_blocks + 1)]
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


def make_consecutive_slices(lengths: list[int]) -> list[slice]:
    """Return adjacent slices of the given `lengths`, starting at index 0."""
    boundaries = accumulate(lengths, initial=0)
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


def map_blocks[BlockT, ResultT](
    function: Callable[[BlockT], ResultT], blocks: Sequence[BlockT]
) -> list[ResultT]:
    """Apply `function` to each block, and return the results in order.

    The calls run in parallel inside `use_block_threads`, and sequentially elsewhere.
    """
    pool = _active_pool.get()
    if pool is None or len(blocks) == 1:
        return [function(block) for block in blocks]
    return list(pool.map(function, blocks))
