"""One value from all the rows of a joined table that share a key."""

import numpy as np
import pandas as pd

from studyspec.data.dates import as_dates
from studyspec.data.evaluate import on_rows
from studyspec.data.missing import as_numbers, suspects
from studyspec.data.values import column, is_number, name_rows, numbers
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.aggregate import parse_aggregate
from studyspec.spec.data import Join, Table
from studyspec.spec.syntax import variables


def aggregated(join: Join, name: str, rows: pd.DataFrame, keys: np.ndarray, at: KeyPath) -> pd.Series:
    """Indexed by the distinct ``keys`` of the ``rows``. Missing values are skipped."""
    function, tree = parse_aggregate(join.aggregate[name])
    values = pd.Series(1.0, rows.index) if tree is None else on_rows(tree, rows, at)
    for own in variables(tree) if tree else ():
        refuse_codes(column(rows, own, at), join, "the joined table", at)
    if function == "count":
        return values.groupby(keys).count().astype(float)
    if function in ("min", "max"):
        values = as_dates(values, join.dates, join.latest_year)
    if function in ("sum", "mean") or values.dtype.kind != "M":
        values = pd.Series(numbers(values, at))
    order = np.argsort(values.to_numpy())  # so that no rounding depends on the order of the rows
    groups = values.iloc[order].groupby(keys[order])
    return groups.sum(min_count=1) if function == "sum" else groups.agg(function)


def refuse_codes(values: pd.Series, spec: Table, source: str, at: KeyPath) -> None:
    """Once it is in a sum, a code for no value can no longer be seen."""
    if not is_number(values):
        return
    name, own = str(values.name), numbers(values)
    if found := [
        code for code in suspects(own) if code not in as_numbers(list(spec.codes("not_missing", name)))
    ]:
        listed = ", ".join(f"{code:.12g}" for code in found)
        raise invalid_data(
            f"`{name}` holds {listed} in {name_rows(values.index, np.isin(own, found))} of {source}",
            f"If that is a code for no value, add `missing: {{{name}: [{listed}]}}` beside its `table`.\n"
            f"If it is a real value, add `not_missing: {{{name}: [{listed}]}}`.",
            at,
        )
