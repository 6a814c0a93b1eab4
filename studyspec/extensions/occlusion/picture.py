"""Which part of a patch drives a prediction, a propensity score or an effect, by occlusion (Zeiler and Fergus 2014).

The models differ between folds, and some cannot be kept. So the maps are those of one linear surrogate, fitted to
the out-of-fold values. For the default learners, which are linear in the features, it is nearly exact.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from studyspec.analysis.evidence import Data
from studyspec.data.sample import Sample
from studyspec.imagery.readings import clearest_slice
from studyspec.measurement.features import usable_features
from studyspec.report import wording
from studyspec.report.blocks import Block, Paragraph
from studyspec.report.figures import patches
from studyspec.spec.plan import Plan
from studyspec.stats.linear.least_squares import partial_out

SHOWN = 4
_ENOUGH_ROWS = 1000
_PENALTY = 0.003
_FAITHFUL = 0.5
"""The share of the variance that the surrogate must reproduce on held-out rows, beyond the table's columns."""
_LOWERS, _RAISES = np.reshape([0.84, 0.37, 0.0], (3, 1, 1)), np.reshape([0.0, 0.45, 0.70], (3, 1, 1))


@dataclass(frozen=True)
class OcclusionPicture:
    """What to draw. Drawing reads and encodes pixels, so it waits until a report is written."""

    plan: Plan
    sample: Sample
    node: str
    shown: np.ndarray
    """The positions in the sample of the patches to show."""
    features: np.ndarray
    """(n, p) of the node, in the rows that the surrogate is fitted to."""
    columns: np.ndarray
    """(n, k) whatever else explains the values."""
    values: np.ndarray
    """(n,) what the maps explain."""


@dataclass(frozen=True)
class _Drawn:
    patches: list[np.ndarray]
    """Each is (bands, height, width)."""
    bands: tuple[str, ...]
    maps: list[np.ndarray]
    """One for each patch, or none if the surrogate is not faithful."""
    r2: float


def encoded_nodes(plan: Plan) -> list[str]:
    return [name for name, node in plan.nodes.items() if node.indirect and node.indirect.encodes_patches]


def occlusion_picture(
    plan: Plan,
    data: Data,
    node: str,
    shown: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
) -> OcclusionPicture:
    """The patches at the sample's positions ``shown``, and their maps of ``values``.

    ``values`` and the (n, k) ``columns`` that also explain them have one entry for each position in ``rows``.
    """
    some = slice(None, None, len(rows) // _ENOUGH_ROWS + 1)
    features = data.measured.features[node][rows[some]]
    return OcclusionPicture(plan, data.sample, node, shown, features, columns[some], values[some])


def with_maps(
    picture: OcclusionPicture, labels: Sequence[str], caption: str, subject: str
) -> list[Block | None]:
    """The patches of a picture, and beside them their occlusion maps."""
    drawn = _draw(picture)
    shown = patches.gallery(drawn.patches, labels, caption, bands=drawn.bands)
    largest = max((np.abs(cells).max() for cells in drawn.maps), default=0)
    if not largest:
        return [
            shown,
            Paragraph(f"No occlusion maps are drawn: these features explain too little of {subject}."),
        ]
    strong = np.quantile(np.abs(np.concatenate(drawn.maps, axis=None)), 0.9) or largest
    colours = [
        1 - np.minimum(np.abs(cells) / strong, 1) * (1 - np.where(cells > 0, _RAISES, _LOWERS))
        for cells in drawn.maps
    ]
    caption = (
        f"Blue parts raise {subject} and orange parts lower it, by up to {wording.number(largest, 2)}, against the "
        f"rest of their patch. Each part was hidden in turn from a linear stand-in for the model "
        f"(R² {drawn.r2:.2f})."
    )
    return [shown, patches.gallery(colours, labels, caption, bands=("red", "green", "blue"))]


def _draw(picture: OcclusionPicture) -> _Drawn:
    from studyspec.imagery.read import read_patches

    node = picture.plan.nodes[picture.node]
    pixels, bands, encode = read_patches(picture.plan, picture.sample, picture.node, picture.shown)
    slopes, r2 = _surrogate(usable_features(node, picture.features), picture.columns, picture.values)

    def score(batch: np.ndarray) -> np.ndarray:
        features, scores = encode(batch), np.full(len(batch), np.nan)
        if (seen := ~np.isnan(features[:, 0])).any():
            scores[seen] = usable_features(node, features[seen]) @ slopes
        return scores

    slow = node.indirect and node.indirect.encoder and node.indirect.encoder.pretrained
    maps = [occlusion_map(patch, score, 3 if slow else 5) for patch in pixels] if r2 >= _FAITHFUL else []
    return _Drawn([clearest_slice(patch) for patch in pixels], bands, maps, r2)


def occlusion_map(patch: np.ndarray, score: Callable[[np.ndarray], np.ndarray], cells: int) -> np.ndarray:
    """(rows, columns): how much lower the score is without each cell of a grid, at most ``cells`` on a side.

    ``patch`` is (slices, bands, height, width), and ``score`` takes a batch of them. A cell is hidden as a cloud
    would hide it, so no invented colour enters the patch.
    """
    rows, columns = (
        np.array_split(np.arange(length), min(cells, max(length // 2, 1))) for length in patch.shape[2:]
    )
    whole = score(patch[None])[0]
    changes = []
    for down in rows:
        hidden = np.repeat(patch[None], len(columns), axis=0)
        for copy, across in zip(hidden, columns, strict=True):
            copy[:, :, down[0] : down[-1] + 1, across[0] : across[-1] + 1] = np.nan
        changes.append(whole - score(hidden))
    return np.nan_to_num(changes)


def _surrogate(features: np.ndarray, columns: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    """Lightly penalised slopes of the values on the features, given the columns, and their held-out R²."""
    spread = features.std(axis=0, dtype=float)
    spread = np.where(spread > 1e-6 * np.abs(features).max(axis=0), spread, np.inf)
    both = partial_out([values, *(features / spread).T], columns).residuals
    target, inputs, held = both[:, 0], both[:, 1:], np.arange(len(values)) % 5 == 0
    kernel = inputs[~held] @ inputs[~held].T + _PENALTY * inputs.shape[1] * np.eye(len(target[~held]))
    slopes = inputs[~held].T @ np.linalg.solve(kernel, target[~held])
    errors, total = target[held] - inputs[held] @ slopes, target[held] @ target[held]
    return slopes / spread, 1 - errors @ errors / total if total > 1e-12 else 0.0
