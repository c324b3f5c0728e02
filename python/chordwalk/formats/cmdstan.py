"""CmdStan's CSV: a table, with the sampler's settings in comments above it."""

import math
import re

import pandas as pd

from chordwalk.errors import InvalidFile

_SETTING = re.compile(r'^"?# *(\w+) ?= ?([\w.]+)', re.MULTILINE)
_SETTINGS_END = 2**15


def without_warm_up(frame: pd.DataFrame, text: bytes, source: str) -> pd.DataFrame:
    """The rows after warm-up, which the file holds only if its settings say so."""
    comments = text[:_SETTINGS_END].decode(errors="ignore")
    settings = dict(reversed(_SETTING.findall(comments)))
    if "stan_version_major" not in settings:
        return frame
    if (method := settings.get("method", "sample")) not in ("sample", "generate_quantities"):
        raise InvalidFile(f"{source} comes from Stan's method {method}, which makes no chains.")
    if (
        settings.get("save_warmup") not in ("1", "true")
        or settings.get("algorithm") == "fixed_param"
    ):
        return frame
    try:
        warm_up = math.ceil(int(settings["num_warmup"]) / int(settings["thin"]))
    except (KeyError, ValueError, ZeroDivisionError):
        raise InvalidFile(
            f"{source} holds warm-up, but its comments give no num_warmup and thin to count it by."
        ) from None
    if warm_up >= len(frame):
        raise InvalidFile(f"{source} ends within its {warm_up:,} draws of warm-up. Let it finish.")
    return frame.iloc[warm_up:]
