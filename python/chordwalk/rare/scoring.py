"""Model runs: counted against the budget, checked, spread over workers, and not repeated."""

import functools
import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from chordwalk.arrays import Floats
from chordwalk.errors import CallbackError, ChordwalkError, listing
from chordwalk.executors import Workers
from chordwalk.resources import one_blas_thread
from chordwalk.spaces.frames import state_frame

# Looking a scenario up costs no run, but a search that meets nothing new must still end.
_LOOKUPS_A_RUN = 10
_RECHECKED = 8
_ATTEMPTS = 3
_PIECES_A_WORKER = 4


class _ModelRaised(CallbackError):
    """The model itself raised an exception."""


class Scorer:
    """Scores rows of values, with the sign that makes the event `score >= threshold`.

    A failed run scores NaN, which is below every level.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        names: Sequence[str],
        categories: Mapping[str, Sequence[Any]],
        *,
        sign: float,
        budget: int,
        drop_failed: bool,
        remember: bool,
        executor: Any,
        blas_limit: Any,
    ) -> None:
        self._blas_limit = blas_limit
        self._workers = Workers(functools.partial(_run, model, names, categories), executor)
        self._names, self._categories = names, categories
        self._sign, self._budget, self._drop_failed = sign, budget, drop_failed
        self._known: dict[bytes, float] | None = {} if remember else None
        self._failures: Counter[bytes] = Counter()
        self._lookups = 0
        self._best = np.empty((0, len(names))), np.empty(0)
        self.runs = self.failed = 0
        self.noisy = self._probing = False
        # Runs that are held back from whatever asks now.
        self.reserved = 0
        # What the model raised at scenarios that were only probed.
        self.refusal = ""

    @property
    def left(self) -> int:
        """The rows that may still be asked for."""
        lookups = _LOOKUPS_A_RUN * self._budget - self._lookups
        return max(0, min(self._budget - self.runs, lookups) - self.reserved)

    @property
    def dropped(self) -> bool:
        """Whether failed runs are being left out of the space."""
        return self._drop_failed and self.failed > 0

    def probe(self, rows: Floats) -> Floats:
        """Score scenarios that may be far rarer than the event. The model is free to fail there."""
        self._probing = True
        try:
            return self(rows)
        finally:
            self._probing = False

    def __call__(self, rows: Floats) -> Floats:
        if self._known is None:
            return self._score(rows)
        known = self._known
        keys = [hashlib.blake2b(row, digest_size=16).digest() for row in np.ascontiguousarray(rows)]
        new = {key: at for at, key in enumerate(keys) if key not in known}
        self._lookups += len(keys) - len(new)
        fresh = rows[list(new.values())]
        scores = self._score(fresh)
        known.update(zip(new, scores.tolist(), strict=True))
        answers = np.array([known[key] for key in keys])
        # A crash may be chance, and one scenario may hold much of the probability.
        for key in (key for key, lost in zip(new, np.isnan(scores), strict=True) if lost):
            self._failures[key] += 1
            if self._failures[key] < _ATTEMPTS:
                del known[key]
        pool = np.vstack([self._best[0], fresh]), np.append(self._best[1], scores)
        top = np.argsort(-pool[1], kind="stable")[:_RECHECKED]
        self._best = pool[0][top], pool[1][top]
        return answers

    def find_noise(self) -> bool:
        """Run the best scenarios again, if any result was reused. Reuse ends if one differs."""
        rows, before = self._best
        if self._known is None or not self._lookups or self.left < len(rows):
            return False
        after = self._score(rows)
        ran = ~np.isnan(before) & ~np.isnan(after)
        # A matrix product may round differently in another batch.
        if not np.allclose(before[ran], after[ran], rtol=1e-9, atol=0):
            self.noisy, self._known = True, None
        return self.noisy

    def _score(self, rows: Floats) -> Floats:
        if not len(rows):
            return np.empty(0)
        count = self._workers.count
        pieces = 1 if count == 1 else min(len(rows), _PIECES_A_WORKER * count)
        # The search keeps to one BLAS thread. The model has as many as its owner gave it.
        if self._blas_limit:
            self._blas_limit.restore_original_limits()
        try:
            parts = self._workers.map(np.array_split(rows, pieces) if pieces > 1 else [rows])
            scores = self._sign * np.concatenate(parts)
        except _ModelRaised as error:
            if not self._probing:
                raise
            self.refusal = str(error).partition(". It is given")[0]
            scores = np.full(len(rows), np.nan)
        finally:
            if self._blas_limit:
                one_blas_thread()
        self.runs += len(rows)
        if (lost := np.isnan(scores)).any():
            self.failed += int(lost.sum())
            if not (self._drop_failed or self._probing):
                point = state_frame(rows[lost][:1], self._names, self._categories)
                (first,) = point.to_dict("records")
                raise CallbackError(
                    f"The model returned NaN for {lost.sum():,} of {len(rows):,} scenarios, first "
                    f"at {listing(f'{name} = {value}' for name, value in first.items())}. Return "
                    'a score there, or pass failed_runs="drop" to leave such runs out.',
                    first,
                )
        return scores


def _run(
    model: Callable[..., Any],
    names: Sequence[str],
    categories: Mapping[str, Sequence[Any]],
    rows: Floats,
) -> Floats:
    frame = state_frame(rows, names, categories)
    try:
        returned = model(frame)
    except ChordwalkError:
        raise
    except Exception as error:
        raise _ModelRaised(
            f"The model raised {type(error).__name__}: {error}. It is given a DataFrame with one "
            f"row a scenario and the columns {listing(names)}.",
            frame,
        ) from error
    try:
        if np.iscomplexobj(returned):
            raise TypeError("they are complex")
        scores = np.asarray(returned, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise CallbackError(f"The model must return real numbers: {error}.", frame) from None
    if scores.shape not in ((len(rows),), (len(rows), 1)):
        raise CallbackError(
            f"The model must return one score for each of the {len(rows):,} rows, not the shape "
            f"{scores.shape}. Of several outputs, return the one that defines the event.",
            frame,
        )
    # A short index that is out of order may hold the keys of a look-up, and not the rows.
    index = returned.index if hasattr(returned, "iloc") else frame.index
    if len(rows) >= 20 and not index.equals(frame.index) and set(index) == set(frame.index):
        raise CallbackError(
            "The model returned its scores in another order than the rows that it was given. "
            "End it with .sort_index().",
            frame,
        )
    return scores.ravel()
