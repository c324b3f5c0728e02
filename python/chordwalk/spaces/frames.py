"""Points as the tables that users and their models see."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from chordwalk._util.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd


def state_frame(
    rows: Floats, names: Sequence[str], categories: Mapping[str, Sequence[Any]]
) -> "pd.DataFrame":
    """A copy of the rows, with each categorical column's states in place of their indices."""
    import pandas as pd

    if not any(name in categories for name in names):
        return pd.DataFrame(rows, columns=list(names), copy=True)
    columns: dict[str, Any] = dict(zip(names, rows.T, strict=True))
    for name in columns.keys() & categories.keys():
        states = pd.Series(list(categories[name]))
        columns[name] = states.take(columns[name].astype(np.intp)).reset_index(drop=True)
    return pd.DataFrame(columns)


def draw_index(chains: int, length: int) -> "pd.MultiIndex":
    """The (chain, draw) labels of equally long chains, stacked one after another."""
    import pandas as pd

    # pandas would turn a range into Python integers, one by one.
    levels = np.arange(chains), np.arange(length)
    return pd.MultiIndex.from_product(levels, names=["chain", "draw"])
