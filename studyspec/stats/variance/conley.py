"""Conley's (1999) variance on the sphere, in space and time."""

from collections.abc import Iterator

import numpy as np

from studyspec.results.intervals import VarianceMethod
from studyspec.stats.layout import (
    Layout,
    compact,
    crossed,
    first_rows,
    group_sums,
    has_location,
    is_constant_within,
    rows_of_each,
)
from studyspec.stats.linear.basis import column_space
from studyspec.stats.neighbours.blocks import spatial_blocks
from studyspec.stats.neighbours.search import distinct_places, sums_within
from studyspec.stats.variance.clustered import cluster_variance, fitted_share
from studyspec.stats.variance.dependence import Conley
from studyspec.stats.variance.scores import MANY, Scores, Variance, Without


def conley_variance(scores: Scores, layout: Layout, spec: Conley) -> Variance:
    """``ψ'Kψ`` for influence values ψ and kernel K, rescaled for its bias where df are few or controls many.

    With contrast c, the effective number of clusters is ``G = (Σ cᵢ²)² / Σᵢⱼ Kᵢⱼ² cᵢ² cⱼ²``. Under the working model
    fitting leaves a share κ of the variance. The df are κG, and the rescaled variance is ``ψ'Kψ / κ``.
    """
    basis = column_space(np.vstack([scores.contrast, scores.contrast != 0]).T)
    columns = np.vstack([scores.influence, basis.T, scores.contrast]).T
    del basis  # at a million rows, every copy counts
    columns[:, 1:] *= scores.contrast[:, None]
    weight = columns[:, -1]
    products = kernel_products(columns, layout, spec, squared_last=True)
    value, lost, squares = products[0, 0], products.diagonal()[1:-1].sum(), products[-1, -1]
    pieces = weight.sum() ** 2 / squares
    kept = max(1 - max(lost / weight.sum(), _lost_to_controls(scores, layout, pieces)), 1e-9)
    df = max(kept * pieces, 1.0)
    method = VarianceMethod(
        name="conley",
        cutoff=spec.cutoff,
        kernel=spec.kernel,
        time=_treatment_of_time(layout, spec),
        effective_clusters=round(float(pieces), 1),
    )
    if value <= 0 or kept < 0.02:
        cause = (
            "The cutoff spans nearly all the data" if kept < 0.02 else "The kernel gave a negative variance"
        )
        reason = "Conley's variance was negative or degenerate, so units were taken as independent."
        fallback = Without("conley-fallback", reason, value if value > 0 else np.nan, df)
        found = Variance(cluster_variance(scores, layout.unit).value, df, method, (fallback,))
        return found.described(repair=f"{cause}, so units were taken as independent.")
    if df < MANY or kept < 0.95:
        reason = f"Conley's variance was divided by {kept:.3g}, the share of it that fitting was expected to leave."
        rescaled = Without("conley-rescaling", reason, value, df)
        return Variance(value / kept, df, method, (rescaled,)).described(correction="Bell-McCaffrey")
    return Variance(value, df, method)


def _lost_to_controls(scores: Scores, layout: Layout, pieces: float) -> float:
    """The share of the variance that a wide design fits away, judged on blocks about as large as the kernel."""
    if not scores.regressors or (scores.width <= 2 and not scores.fixed_effects):
        return 0.0
    return fitted_share(scores, spatial_blocks(layout, min(round(pieces), 256))) if pieces > 3 else 0.0


def _treatment_of_time(layout: Layout, spec: Conley) -> str:
    if layout.time is None:
        return "one period"
    if spec.lags is None:
        return "neighbours are related across all periods"
    return f"neighbours are related within a period, and a unit to itself with Bartlett weights to lag {spec.lags}"


def kernel_products(
    columns: np.ndarray, layout: Layout, spec: Conley, squared_last: bool = False
) -> np.ndarray:
    """``columns.T @ K @ columns`` for the (n, n) kernel K.

    With ``squared_last``, the last diagonal entry takes the square of each spatial weight instead.
    """
    total = np.zeros((columns.shape[1],) * 2)
    for lonlat, values in _spatial_slices(columns, layout, spec):
        if not (placed := has_location(lonlat)).all():
            total += values[~placed].T @ values[~placed]
            lonlat, values = lonlat[placed], values[placed]
        lonlat, codes = distinct_places(lonlat)
        values = group_sums(codes, values) if len(lonlat) < len(codes) else values
        pairs = values.T @ sums_within(
            lonlat, values, spec.conley, taper=spec.kernel == "bartlett", squared_last=squared_last, half=True
        )
        total += pairs + pairs.T
    if layout.time is not None and spec.lags:
        total += _serial_products(columns, compact(layout.unit), layout.time, spec.lags)
    return total


def _spatial_slices(
    columns: np.ndarray, layout: Layout, spec: Conley
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The locations and values within which neighbours are related: each period's rows, or all units' sums."""
    assert layout.lonlat is not None
    if layout.time is not None and spec.lags is not None:
        for rows in rows_of_each(layout.time):
            yield layout.lonlat[rows], columns[rows]
        return
    units = compact(layout.unit)
    if units.max() + 1 < len(units) and all(is_constant_within(axis, units) for axis in layout.lonlat.T):
        yield layout.lonlat[first_rows(units)], group_sums(units, columns)
    else:
        yield layout.lonlat, columns


def _serial_products(columns: np.ndarray, units: np.ndarray, time: np.ndarray, lags: int) -> np.ndarray:
    """Newey and West's terms between different periods of one unit."""
    cells = crossed(units, time)
    sums = group_sums(cells, columns)
    unit, period = np.empty((2, len(sums)), dtype=np.int64)
    unit[cells], period[cells] = units, time
    total = np.zeros((columns.shape[1],) * 2)
    for step in range(1, min(lags, int(np.bincount(unit).max()) - 1) + 1):
        kernel = (unit[step:] == unit[:-step]) * (1 - (period[step:] - period[:-step]) / (lags + 1)).clip(
            min=0
        )
        total += (sums[step:].T * kernel) @ sums[:-step]
    return total + total.T
