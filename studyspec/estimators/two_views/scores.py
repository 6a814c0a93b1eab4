"""What each half of a patch shows of the outcome and of the treatment, as two scores that are fitted out of fold.

With Σ a half's covariance and C that between the halves, a target t has the loadings ``(|C| + λΣ)⁻¹ Cov(W, t)``. With
C itself and λ = 0, that is the score which shows the most of t for what the halves share, so it avoids the ground that
both show. The treatment and the outcome choose the directions, and a faint factor is not lost among strong ones.

|C| is C with each canonical correlation made positive. Edges that meet at the cut correlate negatively, and a score
must avoid those too. For m patches and k components, chance gives correlations of up to ``λ = √(2k / m)``, by Wigner's
law, so no smaller one is trusted. The rule is ours.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh

from studyspec.errors import invalid_data
from studyspec.seeds import stream
from studyspec.stats.layout import Layout
from studyspec.stats.learners.folds import Folds, make_folds
from studyspec.stats.linear.basis import orthonormal_basis
from studyspec.stats.linear.components import principal_axes
from studyspec.stats.linear.least_squares import Partialled, partial_out

_MOST_COMPONENTS = 128
_PATCHES_FOR_A_COMPONENT = 8
_FOLDS = 10


@dataclass(frozen=True)
class Scorer:
    """All that does not depend on the treatment or the outcome."""

    halves: np.ndarray
    """(2, n, k) components."""
    weights: np.ndarray
    folds: Folds
    inverses: np.ndarray
    """(folds, k, k) ``(|C| + λΣ)⁻¹`` of each fold's training rows."""
    projection: np.ndarray
    """(k, k) the inverse cross-products of the halves' mean."""

    def __call__(self, outcome: np.ndarray, treatment: np.ndarray) -> np.ndarray:
        """(2, n, 2) each half's two scores, for an (n,) outcome and treatment that are net of the controls.

        The outcome is taken less the effect that adjusting for the components gives. What those leave of the two
        targets is then uncorrelated, and so are the errors of the two scores.
        """
        targets = np.column_stack([outcome, treatment])
        weighted = targets * self.weights[:, None]
        total = (weighted.T @ self.halves).mean(axis=0)
        left = weighted[:, 1] @ targets - total[1] @ self.projection @ total.T
        less_effect = np.array([[1, -left[0] / (left[1] or np.inf)], [0, 1]])
        scores = np.empty((2, len(targets), 2))
        for (train, test), inverse in zip(self.folds, self.inverses, strict=True):
            shown = total - (weighted[~train].T @ self.halves[:, ~train]).mean(axis=0)
            scores[:, test] = self.halves[:, test] @ (less_effect @ shown @ inverse).T
        return scores


def scorer(
    views: np.ndarray,
    known: Partialled,
    fixed_effects: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    seed: int,
) -> Scorer:
    """For the (n, 2, p) features of the halves, net of the ``known`` controls."""
    patch = np.unique(views.sum(axis=(1, 2)), return_inverse=True)[1]
    patches = int(patch.max()) + 1
    count = min(max(patches // _PATCHES_FOR_A_COMPONENT, 2), _MOST_COMPONENTS)
    halves = _components(views, count, known, fixed_effects, weights)
    if patches < len(np.unique(layout.unit)):  # units that share a patch are held out together
        layout = replace(layout, unit=patch, cache={})
    folds = make_folds(layout, _FOLDS, stream(seed, "two views"), blocks_per_fold=5)
    weights, count = weights / weights.mean(), halves.shape[2]
    damping = np.sqrt(2 * count / patches)

    def moments(rows: np.ndarray | slice) -> np.ndarray:
        """Of the halves' mean and of their departure from it, whose sum is Σ and whose difference is C."""
        left, right = halves[:, rows] * np.sqrt(weights[rows, None] / 4)
        return np.array([part.T @ part for part in (left + right, left - right)])

    # One more row's worth of variance keeps Σ regular where a component varies only in the held-out rows.
    total, inverses = moments(slice(None)) + np.eye(count) / 2, []
    for train, _ in folds:
        shared, noise = total - moments(~train)
        correlations, axes = eigh(shared - noise, shared + noise)
        inverses.append(axes / (np.abs(correlations) + damping) @ axes.T)
    return Scorer(halves, weights, folds, np.array(inverses), np.linalg.inv(total[0]))


def _components(
    views: np.ndarray, count: int, known: Partialled, fixed_effects: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """(2, n, k) each half's leading components, net of the controls, whitened and centred.

    A half whose components have the mean square q is divided by ``√(1 + q)``, so that a few clouds steer no score.
    """
    axes, both = principal_axes(views.reshape(-1, views.shape[2])), np.tile(weights, 2)
    columns = [axes.scores(views[:, half], count) / np.sqrt(axes.variances[:count]) for half in (0, 1)]
    if columns[0].size:
        net = partial_out([*columns[0].T, *columns[1].T], [], fixed_effects, weights, after=known).residuals
        white = orthonormal_basis(np.vstack(np.hsplit(net, 2)), both, 1e-4)[0] * np.sqrt(both.sum())
        if white.size:
            white /= np.sqrt(1 + np.einsum("ij,ij->i", white, white) / white.shape[1])[:, None]
            white -= both @ white / both.sum()
            return np.ascontiguousarray(white).reshape(2, len(views), -1)
    raise invalid_data("the halves of the patches show nothing beyond the controls and the fixed effects")
