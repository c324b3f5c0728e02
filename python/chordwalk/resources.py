"""Memory, threads and seeds: what any computation asks for before it starts."""

import functools
import secrets
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import psutil
import threadpoolctl

from chordwalk.errors import InvalidInput, LimitExceeded, whole_number


def available_memory() -> int:
    """The bytes that this process can still take, under its address-space limit if it has one."""
    available = int(psutil.virtual_memory().available)
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            available = min(available, limit - process.memory_info().vms)
    return available


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse work that needs more bytes than are free."""
    if size > 2**26 and size > (available := available_memory()):
        raise LimitExceeded(
            f"{what} would need {size / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is free. {remedy}"
        )


def choose_seed(seed: int | None) -> int:
    """The user's seed, checked, or a fresh one."""
    if seed is None:
        return secrets.randbits(53)  # Survives a trip through JSON in any language.
    number = whole_number("seed", seed, minimum=0)
    if number >= 2**64:
        raise InvalidInput(f"seed must be below 2**64, not {number}.")
    return number


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  SciPy brings its own BLAS, which must be loaded to be found.

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS rounds differently on each number of threads, and a seed must not depend on that.

    It gives what can restore the numbers, or None if they were 1 already.
    """
    # In a forked process, to set the number at all starts OpenBLAS's threads, which then spin.
    if all(library.num_threads == 1 for library in _blas().lib_controllers):
        return nullcontext()
    return _blas().limit(limits=1)
