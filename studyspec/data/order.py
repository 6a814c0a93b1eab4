"""The canonical order of rows, which makes every random draw independent of the order of the input."""

from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from studyspec.data.values import codes
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import variables
from studyspec.stats.ranks import shape_of


def outcome_columns(plan: Plan) -> set[str]:
    """The outcomes, and the columns that hold their values, predictions or labels."""
    names = set()
    for name in (name for analysis in plan.analyses.values() for name in variables(analysis.formula.outcome)):
        node = plan.nodes[name]
        names |= {
            name,
            node.column,
            node.labels and node.labels.column,
            node.indirect and node.indirect.predictions,
        }
    return {name for name in names if isinstance(name, str)}


def sorting_columns(table: pd.DataFrame, plan: Plan, wanted: Collection[str]) -> Iterator[pd.Series]:
    """Those that the study uses. Outcomes come last, so that folds are the same before and after they arrive.

    The columns' own order follows from their values, so that it changes with neither their names nor their units.
    """
    patterns = [
        pattern for node in plan.nodes.values() if node.indirect for pattern in node.indirect.features or ()
    ]
    late = outcome_columns(plan)
    used = [name for name in table if name in wanted or any(fnmatchcase(name, each) for each in patterns)]
    roles = [name for analysis in plan.analyses.values() for name in analysis.names]
    # Only columns with the same distribution, such as two balanced dummies, go by their place in the formulas.
    used.sort(key=lambda name: (roles.index(name) if name in roles else len(roles), name))
    for last in (False, True):
        columns = [table[name] for name in used if (name in late) == last]
        yield from sorted(columns, key=lambda column: shape_of(_as_numbers(column)))


def _as_numbers(column: pd.Series) -> np.ndarray:
    return column.to_numpy(float, na_value=np.nan) if column.dtype.kind in "biuf" else _ranks(column)


def canonical_order(size: int, keys: Iterable[pd.Series | np.ndarray]) -> np.ndarray:
    """Sort by each key in turn, missing values first. A key is looked at only in the rows that still tie."""
    order, tied, group = np.arange(size), np.arange(size), np.zeros(size, np.int64)
    for key in keys:
        rows = order[tied]
        ranks = _ranks(pd.Series(key, copy=False).take(rows))
        group = group * (ranks.max() + 1) + ranks
        within = np.argsort(group)
        order[tied], group = rows[within], group[within]
        differs = np.r_[True, group[1:] != group[:-1], True]
        ties = ~(differs[:-1] & differs[1:])
        tied, group = tied[ties], np.cumsum(differs[:-1][ties])
        if not len(tied):
            return order
    order[tied] = np.sort(group * size + order[tied]) % size  # interchangeable rows stay as they came
    return order


def _ranks(values: pd.Series) -> np.ndarray:
    """From zero, which is that of a missing value."""
    if values.dtype != np.float64:
        return codes(values) + 1
    # Nearly all differ, so hashing them before the sort would double the time.
    return np.where(values.isna(), 0, np.unique(values.fillna(0), return_inverse=True)[1] + 1)
