"""Points as the tables that users and their models see."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from chordwalk.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd


def state_frame(
    rows: Floats, names: Sequence[str], categories: Mapping[str, Sequence[Any]]
) -> "pd.DataFrame":
    """A copy of the rows, with each categorical column's states in place of their indices."""
    import pandas as pd

    if not any(name in categories for name in names):
        return pd.DataFrame(rows, columns=_header(tuple(names)).view(), copy=True)
    columns: dict[str, Any] = dict(zip(names, rows.T, strict=True))
    for name in columns.keys() & categories.keys():
        states = _typed_states(*categories[name])
        columns[name] = states.take(columns[name].astype(np.intp))
    return pd.DataFrame(columns)


# A search asks for hundreds of small frames, and inferring the types is most of the work on each.
@functools.lru_cache(maxsize=16)
def _header(names: tuple[str, ...]) -> "pd.Index":
    import pandas as pd

    return pd.Index(list(names))


@functools.lru_cache(maxsize=256, typed=True)  # 1, 1.0 and True are equal.
def _typed_states(*states: Any) -> Any:
    import pandas as pd

    typed = pd.Series(list(states))
    return typed.to_numpy() if typed.dtype == object else typed.array
