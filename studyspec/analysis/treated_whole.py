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
    frame, time = rows.frame, rows.layout.time
    names = [name for name in frame if name not in (rows.plan.treatment, rows.plan.outcome)]
    if not names:
        return

    def groups(values: pd.Series, treatment: np.ndarray, time: np.ndarray | None) -> np.ndarray | None:
        try:
            codes = factorized(values, sort=False)[0]
        except TypeError:  # cells that hold lists, such as an embedding
            return None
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
    columns = {name: frame[name] for name in names}
    for name in sorted(names, key=lambda name: (columns[name].dtype.kind == "f", name)):
        if groups(columns[name].take(pilot), *in_pilot) is None:
            continue
        if (codes := groups(columns[name], treatment, time)) is not None:
            yield name, codes
