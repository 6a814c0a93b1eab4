"""The columns of a table whose groups were treated whole. They are found by their values, and never by their names."""

from collections.abc import Iterator
from math import isqrt

import numpy as np
import pandas as pd

from studyspec.analysis.rows import Rows
from studyspec.data.values import factorized
from studyspec.seeds import stream
from studyspec.stats.layout import crossed, is_constant_within


def treated_whole(rows: Rows, treatment: np.ndarray, most: float) -> Iterator[tuple[str, np.ndarray]]:
    """Each column, with (n,) codes without gaps, whose groups have one treatment in each period and several rows.

    None has more than ``most`` groups. Missing values are one more group. Columns of decimals come last, since they
    are seldom labels.
    """
    frame, time, skipped = rows.frame, rows.layout.time, (rows.plan.treatment, rows.plan.outcome)
    columns = {str(name): values for name, values in frame.items() if name not in skipped}

    def groups(codes: np.ndarray, treatment: np.ndarray, time: np.ndarray | None) -> np.ndarray | None:
        if codes.min() < 0:
            codes = pd.factorize(codes)[0]
        if codes.max() + 1 > min(most, len(codes) - 1):
            return None
        return (
            codes if is_constant_within(treatment, codes if time is None else crossed(codes, time)) else None
        )

    # If a column's groups have two rows on average, so many rows hold some 200 pairs from one group.
    size = min(len(rows), 20 * isqrt(len(rows)))
    pilot = np.sort(stream(rows.seed, "treated whole").choice(len(rows), size, replace=False))
    in_pilot = treatment[pilot], None if time is None else time[pilot]
    for name in sorted(columns, key=lambda name: (columns[name].dtype.kind == "f", name)):
        if name in rows.coded and rows.codes(name).max() + 1 > most:
            continue
        few = columns[name].values[pilot]  # a survey has thousands of columns, and a Series for each is slow
        if isinstance(few, np.ndarray) and few.dtype.kind == "f" and _all_differ(few):
            continue
        try:
            if groups(pd.factorize(few)[0], *in_pilot) is None:
                continue
            codes = groups(factorized(columns[name], sort=False)[0], treatment, time)
        except TypeError:  # cells that hold lists, such as an embedding
            continue
        if codes is not None:
            yield name, codes


def _all_differ(numbers: np.ndarray) -> bool:
    """Sorting tells this several times as fast as hashing. False where any is missing."""
    ordered = np.sort(numbers)
    return bool((ordered[1:] > ordered[:-1]).all())
