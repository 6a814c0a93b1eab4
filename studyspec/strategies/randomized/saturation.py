"""Two-stage experiments: clusters are drawn to saturations, and then rows to treatment (Hudgens and Halloran 2008).

With μ(d, s) the mean outcome of rows with the treatment d in clusters of saturation s, and s₀ the lowest saturation,

    direct(s) = μ(1, s) - μ(0, s),  spillover(s) = μ(0, s) - μ(0, s₀),  total(s) = μ(1, s) - μ(0, s₀),

and overall(s) compares all the rows at s with all those at s₀. The headline is the mean of the direct effects, by the
rows at each saturation. Each cluster counts by its size in every mean, however many of its rows were treated.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from studyspec.analysis.design import Design, plain_period
from studyspec.analysis.fit import Fit
from studyspec.errors import invalid_data
from studyspec.stats.effect import Effect
from studyspec.stats.layout import crossed
from studyspec.strategies.randomized.arms import against_reference
from studyspec.strategies.randomized.assignment import CLUSTERS, SATURATION

_MOST_LEVELS = 12


def fit(design: Design) -> Fit:
    values, level = np.unique(design.extras[SATURATION], return_inverse=True)
    treated, labels = design.treatment.astype(int), [plain_period(value) for value in values]
    cells, cell = np.unique(2 * level + treated, return_inverse=True)
    mixed = [index for index in range(len(values)) if {2 * index, 2 * index + 1} <= set(cells)]
    if not 2 <= len(values) <= _MOST_LEVELS or not mixed or cells[0]:
        raise invalid_data(
            f"the {len(values):,} saturations of these rows are not those of a two-stage experiment",
            f"It takes 2 to {_MOST_LEVELS} shares as they were assigned, and not as they turned out. The lowest "
            "needs untreated rows, and one needs both arms.",
            design.at("assignment", "saturation"),
        )
    clusters, weights = design.extras[CLUSTERS], design.row_weights
    arms = crossed(clusters, treated)
    within = weights / np.bincount(arms, weights)[arms]
    balanced = within * (np.bincount(clusters, weights) / np.bincount(clusters, within).clip(min=1))[clusters]
    names = [f"{'treated' if each % 2 else 'untreated'} at {labels[each // 2]}" for each in cells[1:]]
    found = against_reference(design.changed(weights=balanced), cell, tuple(names))
    means = dict(zip(cells[1:].tolist(), found.terms.values(), strict=True))
    terms = {f"direct[{labels[index]}]": _sum(means, {2 * index + 1: 1, 2 * index: -1}) for index in mixed}
    for kind, arm in (("spillover", 0), ("total", 1)):
        terms |= {f"{kind}[{labels[each // 2]}]": own for each, own in means.items() if each % 2 == arm}
    if not design.brief:
        terms |= against_reference(design, level, tuple(f"overall[{each}]" for each in labels[1:])).terms
    sizes = np.bincount(level, weights)[mixed]
    shares = {
        2 * index + arm: (2 * arm - 1) * size / sizes.sum()
        for index, size in zip(mixed, sizes, strict=True)
        for arm in (0, 1)
    }
    return replace(found, effect=_sum(means, shares), terms=terms)


def _sum(means: Mapping[int, Effect], multiples: Mapping[int, float]) -> Effect:
    """Of the cells' effects against cell 0, whose own is zero."""
    parts = [(means[cell], multiple) for cell, multiple in multiples.items() if cell]
    sums: dict[str, Any] = {
        key: sum(multiple * getattr(effect, key) for effect, multiple in parts)
        for key in ("estimate", "influence", "contrast", "modelled")
    }
    # Cell 0 cancels from a direct effect. The variance would take its rounding error for weights.
    size = np.abs(sums["contrast"])
    sums["contrast"][size < 1e-10 * size.max()] = 0
    return replace(parts[0][0], **sums)
