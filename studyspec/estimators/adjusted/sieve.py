"""The sieve, and what the learner sees. None of it depends on the outcome.

A penalised learner shrinks what it finds, in the treatment and the outcome alike, and that leaves part of the
confounding in the estimate. So each estimator ends with least squares, which shrinks nothing, on the controls, the
learner's predictions and a sieve: the leading principal components of what the learner was given. The sieve grows
with the sample, and the variance layer accounts for the degrees of freedom that it takes. The rules for its size are
studyspec's own.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from studyspec.analysis.cache import cached
from studyspec.analysis.design import Design, NuisanceInputs, Regressors
from studyspec.analysis.fit import Fit, Rule
from studyspec.data.values import is_binary
from studyspec.estimators.adjusted.place import coordinates, spatial_basis
from studyspec.spec.learners import OwnLearner
from studyspec.stats.layout import is_constant_within
from studyspec.stats.learners.cross_fit import CustomLearner, Learner
from studyspec.stats.linear.basis import standardised
from studyspec.stats.linear.components import mixed, principal_axes
from studyspec.stats.linear.expansion import curves, squares
from studyspec.stats.linear.fixed_effects import absorb
from studyspec.stats.linear.gram import slices
from studyspec.stats.linear.least_squares import Partialled, partial_out

MOST_GROUPS = 500
"""Fixed effects with more levels than this are not given to a learner as columns."""
_MOST_CELLS = 50_000_000
_FEW_FEATURES = 10
_CURVED_COMPONENTS = 5
_LEADING = 16
_AMPLE = 256
"""More components than this are adjusted for only if they hold 1% of the variance."""


@dataclass(frozen=True)
class Sieve:
    learner: Learner
    inputs: np.ndarray
    """(n, p) what the learner sees."""
    free: int
    """How many leading inputs escape its penalty."""
    curves: np.ndarray
    """(n, a) the sieve's nonlinear functions of the controls and of the first components."""
    components: np.ndarray
    """(n, b) the sieve's principal components of the image features, largest first."""
    leading: np.ndarray
    """(n, c) the first few of those components, whatever the size of the sieve."""
    arguments: np.ndarray
    """(n, k) the standardised columns that the curves are functions of: the controls, and then some of the image."""
    features_are_arguments: bool
    """Whether the last of those are the image features themselves, and not their components."""
    place: np.ndarray
    """(n, knots) the spatial basis, where the controls hold the coordinates. It is the last of ``curves``."""
    unreached: np.ndarray | None
    """(n, p) the image features, if the rows were too few for the components that hold 99% of their variance."""
    memo: dict[bytes, Any] = field(default_factory=dict)
    """The learner's decompositions of the inputs, under the first draw of the folds."""


def build_sieve(design: Design) -> Sieve:
    return sieve_of(design.nuisance_inputs)


@cached
def sieve_of(design: NuisanceInputs) -> Sieve:
    """For r independent assignments less the controls: at most r / 12 curves, or r / 20 beside image features."""
    weights = design.row_weights
    compares_arms = design.averages_effects and is_binary(design.treatment)
    within = design.partially_linear and design.fixed_effects.shape[1] > 0 and not compares_arms
    draws = independent_draws(design)
    # In an experiment nothing is confounded, so a sieve would only cost precision.
    room = 0 if design.randomized else max(draws - design.controls.shape[1], 0)
    most = _MOST_CELLS // len(design)
    controls = standardised([design.controls], weights)[0]
    network, pixels, features = _network(design)

    components = leading = controls[:, :0]
    unreached = None
    arguments, inputs = controls, [controls]
    few_features = features is not None and features.shape[1] <= _FEW_FEATURES
    if features is not None:
        features = _absorbed(features, design) if within else features
        learned, components, leading, capped = _of_features(design, features, room)
        unreached = features if capped else None
        inputs.append(learned)
        few = features if few_features else leading[:, :_CURVED_COMPONENTS]
        arguments = np.hstack([controls, standardised([few], weights)[0]])

    nonlinear = place = controls[:, :0]
    if isinstance(design.learner, OwnLearner) or design.learner in ("auto", "forest", "boosting"):
        curved = arguments
        if room and (located := coordinates(design.controls, design.layout)):
            place = spatial_basis(design.layout, room - components.shape[1], most)
            curved = np.delete(arguments, located, axis=1) if place.size else arguments
        # The commonest curves enter whole where they fit, since leading components only approximate their tails.
        budget, plain = min(room // (12 if features is None else 20), 150, most), squares(curved)
        plain = plain if 2 * plain.shape[1] <= budget else plain[:, :0]
        expanded = _beyond(curves(curved), np.hstack([arguments, plain]))
        axes = principal_axes(expanded, standardise=False)
        nonlinear = np.hstack([plain, axes.scores(expanded, budget - plain.shape[1]), place])
        if design.learner == "auto":
            scores = axes.scores(expanded, min(axes.holding(0.999), max(len(design) // 10, 20), most))
            inputs += [_absorbed(part, design) if within else part for part in (plain, mixed(scores))]
    if within:
        inputs[0] = _absorbed(controls, design)
    elif not design.randomized:
        inputs.append(group_columns(design))
    if network:
        by_rows, free = np.hstack([pixels, *inputs[:1]], dtype=np.float32), 0
    else:
        by_rows, free = _by_rows(inputs), controls.shape[1] if controls.shape[1] <= draws / 25 else 0
    learner = network or _learner(design)
    return Sieve(
        learner, by_rows, free, nonlinear, components, leading, arguments, few_features, place, unreached
    )


def _by_rows(blocks: list[np.ndarray]) -> np.ndarray:
    """(n, j) blocks side by side in row order, as the learners read them."""
    shape = len(blocks[0]), sum(block.shape[1] for block in blocks)
    joined = np.empty(shape, np.float32 if shape[0] * shape[1] > 1e7 else float)
    for rows in slices(len(joined), 512):
        np.concatenate([block[rows] for block in blocks], axis=1, out=joined[rows])
    return joined


def argument_names(design: Design) -> list[str]:
    """The sieve's ``arguments``, in words."""
    sieve = build_sieve(design)
    image = "feature" if sieve.features_are_arguments else "component"
    names = [f"`{name}`" for name in design.control_names]
    return names + [f"image {image} {rank + 1}" for rank in range(sieve.arguments.shape[1] - len(names))]


def _learner(design: NuisanceInputs) -> Learner:
    if isinstance(design.learner, OwnLearner):
        return cast(Learner, design.learner.estimator)
    return "ridge" if design.learner == "auto" else design.learner


def decomposed_components(design: Design) -> Partialled:
    """The sieve's components, ready to be partialled out of all rows. With many, that is most of a fit's work."""
    return _decomposed_components(design.nuisance_inputs)


@cached
def _decomposed_components(design: NuisanceInputs) -> Partialled:
    return partial_out([], sieve_of(design).components, design.fixed_effects, design.weights)


def without_fold_noise(design: Design, predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(n, m) out-of-fold predictions of (n, m) targets, as regressors beside a sieve that holds every image feature.

    Such a sieve spans whatever is linear in the features. The rest of a linear learner's prediction is then the
    difference between its folds' fits, which runs against the noise of the fold left out. Adjusting for it only takes
    away good variation in the treatment. So a prediction whose rest runs against its target loses that rest.
    """
    sieve, weights = build_sieve(design), design.row_weights
    if design.features is None or sieve.components.shape[1] < design.features.shape[1]:
        return predictions
    columns, after = [*predictions.T, *targets.T], decomposed_components(design)
    parts = partial_out(columns, [design.controls, sieve.curves], design.fixed_effects, weights, after=after)
    rest, unexplained = np.hsplit(parts.residuals, 2)
    return np.where(weights @ (rest * unexplained) < 0, predictions - rest, predictions)


def fold_noise_rule(without: Callable[[], Fit]) -> Rule:
    description = (
        "What an out-of-fold prediction of the treatment or an instrument adds to the sieve was left out of the "
        "final regression, since its covariance with what it predicts was negative."
    )
    return Rule("fold-noise", description, without)


def group_columns(design: Regressors) -> np.ndarray:
    """(n, levels) indicators of the fixed effects' groups, or none where they are too many."""
    levels = design.fixed_effects.max(axis=0) + 1
    if not len(levels) or levels.sum() > MOST_GROUPS:
        return np.empty((len(design), 0), bool)
    return np.hstack([codes[:, None] == np.arange(codes.max() + 1) for codes in design.fixed_effects.T])


def _of_features(
    design: NuisanceInputs, features: np.ndarray, room: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """What the learner sees of the features, their part of the sieve, their leading components, and if room ran out.

    Each component in the sieve costs one of ``room`` degrees of freedom, and at most half are spent.
    """
    axes, width = principal_axes(features), features.shape[1]
    size = len(axes.variances)
    if size > min(room // 3, _AMPLE):
        size = max(min(room // 8, _AMPLE), min(room // 2, axes.holding(0.99)))
    size = min(size, _MOST_CELLS // len(design))
    # Where a dose's last step takes most features, it may as well take all, and the learner only a few.
    whole = (
        0.75 * width < size and width == len(axes.variances) <= room // 3 and not is_binary(design.treatment)
    )
    rank = _AMPLE if whole else max(axes.holding(0.999), len(design) // 10, size)
    reduced = design.learner == "auto" and 0 < rank < 0.6 * width
    scores = axes.scores(features, max(rank if reduced else 0 if whole else size, _LEADING))
    return (
        mixed(scores) if reduced else features,
        features if whole else scores[:, :size],
        scores[:, :_LEADING],
        room // 2 < axes.holding(0.99),
    )


def independent_draws(design: Regressors) -> int:
    """How many separate times the treatment was decided, less what the fixed effects use up."""
    free = len(design) - int(design.fixed_effects.max(axis=0).sum())
    return min(free, int(sharing_groups(design).max()) + 1)


def sharing_groups(design: Regressors) -> np.ndarray:
    """(n,) codes of the clusters or patches that were treated whole, whichever are fewer; or else of the rows."""
    assigned = design.instruments.sum(axis=1) if design.instruments.shape[1] else design.treatment
    groupings = [design.layout.together]
    if design.feature_sums is not None:  # rows that share a patch, such as the households of a village
        groupings.append(np.unique(design.feature_sums, return_inverse=True)[1])
    whole = [groups for groups in groupings if is_constant_within(assigned, groups)]
    return min([*whole, np.arange(len(design))], key=np.max)


def _network(design: Regressors) -> tuple[CustomLearner | None, np.ndarray, np.ndarray | None]:
    """The learner of a `cnn` encoder and its inputs, and the features with its pixels summarised."""
    start = 0
    if design.features is None or not any(proxy.node.keeps_pixels for proxy in design.proxies):
        return None, np.empty(0), design.features
    from studyspec.imagery.encoders import cnn

    learner, features = None, []
    inputs: list[np.ndarray] = []
    for proxy in design.proxies:
        node, width = proxy.node, proxy.width
        own, start = design.features[:, start : start + width], start + width
        features.append(cnn.described(own) if node.keeps_pixels else own)
        if node.keeps_pixels and learner is None:
            assert node.indirect and node.indirect.encoder and node.indirect.encoder.cnn
            learner = cnn.learner(node.indirect.encoder.cnn, slice(width))
            inputs.insert(0, own)
        else:
            inputs.append(features[-1])
    return learner, np.hstack(inputs), np.hstack(features)


def _absorbed(columns: np.ndarray, design: Regressors) -> np.ndarray:
    weights = design.row_weights
    left, spread = standardised([columns], weights)
    left = absorb(left, design.fixed_effects, weights, overwrite=True)
    left *= (np.einsum("ij,ij->j", left, left) > 1e-12 * len(left)) * spread
    return left


def _beyond(expanded: np.ndarray, simpler: np.ndarray) -> np.ndarray:
    """Centred columns, less the part that the simpler terms already give."""
    basis = partial_out([], simpler).basis
    left = expanded - basis @ (basis.T @ expanded)
    return left * (np.einsum("ij,ij->j", left, left) > 1e-6 * len(left))
