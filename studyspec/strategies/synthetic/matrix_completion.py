"""Matrix completion: unit effects, period effects and a low-rank part fitted to the untreated cells.

It minimises ½ Σ (Y - a_i - b_t - L)² + λ ‖L‖_* over those cells (Athey et al. 2021). The paper cross-validates λ on
cells hidden at random; ours is chosen by how well it forecasts donors from the treated units' dates on.
"""

import numpy as np
from numba import njit

from studyspec.strategies.synthetic.panel import Panel, Synthesis
from studyspec.strategies.synthetic.weights import match_changes

_FOLDS = 5
_PENALTIES = np.geomspace(1, 0.002, 10)
"""As shares of the smallest penalty that leaves no low-rank part."""
_FINE, _ROUGH = 1e-5, 3e-4
"""The relative step at which a fit stops: for an estimate, and while penalties are compared."""
_STEPS = 2000
_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples spread the dates evenly over any run of donors."""


def fitted_rank(panel: Panel, penalty: float) -> int:
    """The rank of the low-rank part L."""
    fitted = complete(panel.outcomes, _untreated(panel), penalty)
    centred = fitted - fitted.mean(axis=1, keepdims=True)
    values = np.linalg.svd(centred - centred.mean(axis=0), compute_uv=False)
    return int((values > 1e-6 * np.linalg.norm(fitted - fitted.mean())).sum())


def impute(panel: Panel, penalty: float) -> Synthesis:
    return Synthesis(complete(panel.outcomes, _untreated(panel), penalty)[panel.treated])


def unpenalised(panel: Panel, penalty: float) -> Synthesis:
    """The benchmark of the bias allowance. The penalty only fills the gaps, which weights on donors cannot have."""
    outcomes = panel.outcomes
    if np.isnan(outcomes).any():
        outcomes = np.where(np.isnan(outcomes), complete(outcomes, _untreated(panel), penalty), outcomes)
    return match_changes(Panel(outcomes, panel.start))


def _untreated(panel: Panel) -> np.ndarray:
    return ~panel.after & ~np.isnan(panel.outcomes)


def _two_way(outcomes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The least-squares fit of unit and period effects to the known cells."""
    values, counts = np.where(known, outcomes, 0), known.sum(axis=1).clip(min=1)
    shares = known / counts[:, None]
    normal = np.diag(known.sum(axis=0)) - known.T @ shares
    of_periods = np.linalg.lstsq(normal, values.sum(axis=0) - values.sum(axis=1) @ shares, rcond=1e-10)[0]
    return (values.sum(axis=1) / counts - shares @ of_periods)[:, None] + of_periods


def complete(
    outcomes: np.ndarray,
    known: np.ndarray,
    penalty: float,
    start: np.ndarray | None = None,
    tolerance: float = _FINE,
) -> np.ndarray:
    """The (units, periods) fit to the known cells, by accelerated soft-thresholding."""
    plain = _two_way(outcomes, known)
    residual = np.where(known, outcomes - plain, 0)
    first = np.zeros_like(plain) if start is None else start - plain
    # With the longer side down, the cross-product is the smaller one.
    turn = np.transpose if len(plain) < plain.shape[1] else np.asarray
    arrays = (np.ascontiguousarray(turn(each)) for each in (residual, known, first))
    return plain + turn(_threshold(*arrays, float(penalty), tolerance**2 * (residual**2).sum()))


@njit(cache=True, nogil=True, error_model="numpy")
def _threshold(
    residual: np.ndarray, known: np.ndarray, fitted: np.ndarray, penalty: float, enough: float
) -> np.ndarray:
    """Each step fills the unknown cells, keeps the row and column means, and shrinks the rest's singular values."""
    rows, columns = residual.shape
    ahead, centred, since_restart = fitted.copy(), np.empty_like(fitted), 0
    for _ in range(_STEPS):
        of_rows, of_columns = np.zeros(rows), np.zeros(columns)
        for i in range(rows):
            for t in range(columns):
                centred[i, t] = residual[i, t] if known[i, t] else ahead[i, t]
                of_rows[i] += centred[i, t]
                of_columns[t] += centred[i, t]
        of_rows, of_columns = of_rows / columns, (of_columns - of_columns.mean()) / rows
        for i in range(rows):
            for t in range(columns):
                centred[i, t] -= of_rows[i] + of_columns[t]
        squares, vectors = np.linalg.eigh(centred.T @ centred)
        kept = np.where(squares > penalty**2, 1 - penalty / np.sqrt(squares), 0.0)
        new, backwards, moved = centred @ (vectors * kept @ vectors.T), 0.0, 0.0
        for i in range(rows):
            for t in range(columns):
                new[i, t] += of_rows[i] + of_columns[t]
                backwards += (ahead[i, t] - new[i, t]) * (new[i, t] - fitted[i, t])
                moved += (new[i, t] - fitted[i, t]) ** 2
        since_restart = 0 if backwards > 0 else since_restart + 1
        fitted, ahead = new, new + since_restart / (since_restart + 3) * (new - fitted)
        if moved <= enough:
            break
    return fitted


def choose_penalty(panel: Panel) -> float:
    """Each donor in turn takes on a treated unit's date, and its later outcomes are forecast."""
    known, outcomes = _untreated(panel), panel.outcomes
    largest = np.linalg.norm(np.where(known, outcomes - _two_way(outcomes, known), 0), 2)
    donors, starts = panel.order[~panel.treated[panel.order]], np.sort(panel.start[panel.treated])
    fold, start, turn = np.full(len(outcomes), -1), panel.start.copy(), np.arange(len(donors))
    fold[donors] = turn % _FOLDS
    start[donors] = starts[(turn * _GOLDEN % 1 * len(starts)).astype(int)]
    later = Panel(outcomes, start).after
    later &= (known & ~later).any(axis=1, keepdims=True)
    hidden = [known & later & (fold == index)[:, None] for index in range(_FOLDS)]
    fits: list[np.ndarray | None] = [None] * _FOLDS
    errors: list[float] = []
    for penalty in largest * _PENALTIES:
        found = [
            complete(outcomes, known & ~held, penalty, last, _ROUGH)
            for held, last in zip(hidden, fits, strict=True)
        ]
        errors.append(
            sum(((outcomes - one)[held] ** 2).sum() for one, held in zip(found, hidden, strict=True))
        )
        fits = [*found]
        if np.argmin(errors) < len(errors) - 2:
            break
    return float(largest * _PENALTIES[np.argmin(errors)])
