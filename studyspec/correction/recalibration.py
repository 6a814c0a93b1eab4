"""The recalibrated prediction ``m = E[label | prediction, covariates]``.

It is a ridge regression on the labelled rows, weighted by their inverse labelling probabilities. Each block of the
basis has its own penalty, set by the evidence (MacKay 1992), so that a block which explains nothing costs almost
nothing. Groupings with many levels enter as random effects: shrunken, held-out group means.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from studyspec.correction.covariates import FEW_LABELS, Basis
from studyspec.correction.labelling_probability import SamplingDesign
from studyspec.stats.layout import Layout, compact, crossed, group_sums
from studyspec.stats.learners.folds import make_folds
from studyspec.stats.linear.gram import slices

_PRIOR_LABELS = np.array([0.003, 0.02, 0.1, 0.3, 1, 3, 10, 30])
"""The candidates for how many labels of zero a group's mean is shrunk with."""
_FOLDS = 20
_FREE, _OFF = 1e-6, 1e9
"""The smallest and largest penalty, in labels."""
_BLOCK_COST = 0.5
"""Parameters charged to each block beyond those that it uses, so that one with weak evidence is switched off."""


@dataclass(frozen=True)
class GroupEffect:
    """A candidate for a random effect."""

    codes: np.ndarray
    """(n,) without gaps."""
    absorbed: bool
    """Whether adding a constant to one group's outcomes leaves the estimate as it is."""


@dataclass(frozen=True)
class Smoother:
    """Each row's shrunken mean of the labelled rows in its group, outside the part that is held out with it."""

    codes: np.ndarray
    held_out: np.ndarray | None
    """(n,) codes of those parts; None for single rows."""
    rows: np.ndarray
    """(labels,) their positions."""
    prior: float = 0.0

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(n,) of (labels,) values."""
        sums = _group_totals(self.codes, self.rows, values)
        if self.held_out is None:
            sums[self.rows] -= values
            return sums
        return sums - _group_totals(self.held_out, self.rows, values)

    @cached_property
    def counts(self) -> np.ndarray:
        return self.sums(np.ones(len(self.rows)))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.sums(values) / (self.counts + self.prior)


def _group_totals(codes: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(codes[rows], values, codes.max() + 1)[codes]


def fit_smoothers(
    groupings: Sequence[GroupEffect], residual: np.ndarray, sampling: SamplingDesign
) -> list[Smoother]:
    """Those that predict the (labels,) residual. Each is for what those before it leave."""
    rows, smoothers = sampling.rows, []
    for grouping in sorted(groupings, key=lambda grouping: grouping.codes.max()):
        codes, held_out = grouping.codes, None
        if sampling.blocks is not None:
            held_out = crossed(codes, sampling.blocks)
            # Such a group is labelled with its block. What its own labels add to it cancels in the estimate.
            if grouping.absorbed and held_out.max() == codes.max():
                held_out = None
        plain = Smoother(codes, held_out, rows)
        left = residual - plain.sums(residual)[rows] / (plain.counts[rows] + _PRIOR_LABELS[:, None])
        losses = np.einsum("ij,ij->i", left, left)
        if losses.min() < (1 - 2 / len(rows)) * (residual @ residual):
            smoothers.append(replace(plain, prior=float(_PRIOR_LABELS[losses.argmin()])))
            residual = left[losses.argmin()]
    return smoothers


@dataclass(frozen=True)
class Recalibration:
    values: np.ndarray
    """(n,) ``m``. Where labels were drawn in groups, a labelled row's is from the fit without its group."""
    held_out: np.ndarray
    """(labels,) each label less its prediction from the fit without it."""
    fitted: np.ndarray
    """(labels,) each label less its fitted value."""
    columns: np.ndarray
    """(n, k) the regressors, less their group effects."""
    response: Callable[[np.ndarray], np.ndarray]
    """For (k,) multipliers of the slopes, the (labels,) change in their sum for a unit change in each label."""
    grouped: bool
    """Whether it has group effects."""
    few: bool = False
    """Whether the labels are too few for their fitted residuals to count."""

    @cached_property
    def error(self) -> np.ndarray:
        """(labels,) midway between the two residuals, so neither too small nor too large. With few labels it is the
        held-out one."""
        return self.held_out if self.few else (self.fitted + self.held_out) / 2

    @property
    def error_variance(self) -> float:
        return float(np.mean(self.error**2))


def recalibrate(
    truth: np.ndarray,
    basis: Basis,
    groupings: Sequence[GroupEffect],
    sampling: SamplingDesign,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> Recalibration:
    """``truth`` and ``weights`` are (labels,).

    Where rows were drawn one by one, ``m`` is the fit on all labels, as in the regression estimator of a survey: a
    held-out residual, times ``1 / p``, would let one label of high leverage swing the estimate. Labels that were
    drawn in groups are held out by folds of those groups.
    """
    rows, columns = sampling.rows, basis.columns
    blocks = None if sampling.blocks is None else compact(sampling.blocks[rows])
    weights = weights * weights.sum() / (weights @ weights)
    values = np.full(len(columns), np.average(truth, weights=weights))
    target, training, label_variance = (
        truth - values[rows],
        columns.T.take(rows, axis=1).T,
        float(truth.var()),
    )
    normal = _penalised(training, target, weights, basis.blocks, blocks, label_variance)

    left = target - training @ np.linalg.solve(normal, (weights * target) @ training)
    if smoothers := fit_smoothers(groupings, left, sampling):
        columns = columns.copy(order="F")
        for smooth in smoothers:
            values += (effects := smooth(target))
            target = target - effects[rows]
            for column in columns.T:
                column -= smooth(column[rows])
        training = columns.T.take(rows, axis=1).T
        normal = _penalised(training, target, weights, basis.blocks, blocks, label_variance)

    inverse = np.linalg.inv(normal)
    slopes = inverse @ ((weights * target) @ training)
    fitted = target - training @ slopes
    if blocks is None:
        leverage = [
            np.einsum("ij,ji->i", training[part], inverse @ training[part].T) for part in slices(len(rows))
        ]
        held_out = fitted / np.maximum(1 - weights * np.concatenate(leverage), 1e-12)
    else:
        folds = make_folds(Layout(blocks), _FOLDS, rng, kind="random").test
        held_out = _out_of_fold(training, target, weights, normal, folds)
    values += columns @ slopes
    if blocks is not None:
        values[rows] = truth - held_out
    return Recalibration(
        values,
        held_out,
        fitted,
        columns,
        lambda sums: weights * (training @ (inverse @ sums)),
        bool(smoothers),
        len(rows) < FEW_LABELS,
    )


def _out_of_fold(
    columns: np.ndarray, target: np.ndarray, weights: np.ndarray, normal: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """(labels,) residuals from the fit with each fold's share taken out of the normal equations."""
    weighted, residual = columns * weights[:, None], np.empty(len(target))
    moments = target @ weighted
    for fold in range(folds.max() + 1):
        rows = np.flatnonzero(folds == fold)
        own = weighted[rows].T
        slopes = np.linalg.solve(normal - own @ columns[rows], moments - own @ target[rows])
        residual[rows] = target[rows] - columns[rows] @ slopes
    return residual


def _penalised(
    columns: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    owner: np.ndarray,
    blocks: np.ndarray | None,
    label_variance: float,
) -> np.ndarray:
    """The (k, k) normal matrix, with each block's penalty on its diagonal.

    ``owner`` is each column's block. No block is believed to explain much more than ``label_variance``.
    """
    products = np.sum(
        [(columns[rows].T * weights[rows]) @ columns[rows] for rows in slices(len(target))], axis=0
    )
    moments, total = (weights * target) @ columns, weights @ target**2
    count = weights.sum()
    penalty = np.where(owner == 0, _FREE, 1 + len(owner) / count)
    dependence = np.ones(owner.max() + 1)
    for iteration in range(12):
        inverse = np.linalg.inv(products + np.diag(penalty))
        slopes = inverse @ moments
        used = 1 - penalty * inverse.diagonal()
        squares = max(total - slopes @ (2 * moments - products @ slopes), 1e-14 * total)
        noise = squares / count / max(1 - used.sum() / len(target), 1 / len(target))
        if blocks is not None and iteration in (0, 4) and noise > 0:
            dependence = _design_effects(columns, weights * (target - columns @ slopes), owner, blocks)
        wanted = (np.bincount(owner, used) + _BLOCK_COST) * noise * dependence
        signal = np.minimum(np.bincount(owner, slopes**2), 2 * label_variance)
        penalty = np.where(owner == 0, _FREE, (wanted / (signal + wanted / _OFF + 1e-300))[owner] + _FREE)
    return products + np.diag(penalty)


def _design_effects(
    columns: np.ndarray, residual: np.ndarray, owner: np.ndarray, blocks: np.ndarray
) -> np.ndarray:
    """For each block of columns, how many labels in clusters are worth one independent label."""
    together = np.bincount(owner, (group_sums(blocks, columns, residual) ** 2).sum(axis=0))
    apart = np.bincount(owner, np.einsum("i,ij,ij->j", residual**2, columns, columns))
    return np.maximum(together / (apart + 1e-300), 1)
