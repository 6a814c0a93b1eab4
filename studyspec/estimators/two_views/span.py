"""The interval that spans the adjusted and the two-view estimate.

If the treatment followed the confounder, the image is a noisy measure of it, and only the two-view estimate is right.
If it followed what the image shows, only the adjusted one is. The halves cannot tell which, and the smallest interval
that holds both intervals covers in either case, and in those between.

Two views remove only part of the bias: not what a whole patch shares by chance, nor a factor too faint to be found. No
data bound the rest. Their interval assumes that they remove at least half, and so also holds that of an estimate whose
correction is doubled. That rule is studyspec's own.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from studyspec.analysis.build import AnalysisDesign, build_design
from studyspec.analysis.cache import Cache
from studyspec.analysis.design import Design
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.fit import Fit
from studyspec.analysis.intervals import spanning
from studyspec.errors import StudyError
from studyspec.estimators.adjusted.propensity import kept_rows
from studyspec.estimators.two_views import estimator
from studyspec.estimators.two_views.results import TwoViews
from studyspec.results.record import keyed
from studyspec.wording import listed


def with_two_views(
    found: Estimate, design: AnalysisDesign, run: Callable[[AnalysisDesign], Estimate]
) -> Estimate:
    """``run`` estimates a design with its correction for predicted nodes, as it did for ``found``."""
    if not design.plan.trusts_proxies:
        return found
    rows, views, without = design.rows, {}, {}
    for name in design.plan.proxies:
        if reason := _why_not(design, name):
            without[name] = reason
        else:
            views[name] = rows.measured.readings.views[name][rows.positions]
    kept = np.zeros(len(design), bool)
    if views:
        halves = np.concatenate(list(views.values()), axis=2)
        kept = kept_rows(design, found.fit.excluded) & np.isfinite(halves).all(axis=(1, 2))
        try:
            other, doubled = (run(each).interval for each in _viewed(design, tuple(views), halves, kept))
        except StudyError as error:
            without, views = without | dict.fromkeys(views, error.findings[0].message), {}
        else:
            other = spanning(
                other, doubled, "two-views", "It allows for as much bias to remain as was removed."
            )
            description = (
                f"The interval was widened to hold that of the two-view estimate, {other.estimate:.4g}, which allows "
                f"for noise in the image of {listed(tuple(views))}, and for as much bias to remain as it removed."
            )
            found = replace(
                found,
                interval=spanning(found.interval, other, "two-views", description),
                comparisons={**found.comparisons, "adjusted": found.interval, "two_views": other},
            )
    entry = TwoViews(nodes=tuple(views), rows=int(kept.sum()), without=without)
    return replace(found, diagnostics={**found.diagnostics, **keyed(entry)})


def _why_not(design: AnalysisDesign, name: str) -> str:
    indirect, rows = design.plan.nodes[name].indirect, design.rows
    assert indirect is not None
    if indirect.decided_treatment:
        return "the study declares that the treatment was decided from this very image"
    if not indirect.encodes:
        return "its features are ready-made columns, and there are no pixels to halve"
    if indirect.averages_bands:
        return "its features are band means, for which no patch is cut"
    views = rows.measured.readings.views.get(name)
    if views is None or np.isfinite(views[rows.positions]).all(axis=(1, 2)).mean() < 0.5:
        return "most of its patches are too small, or too masked, to be halved"
    return ""


def _viewed(
    design: AnalysisDesign, names: tuple[str, ...], halves: np.ndarray, kept: np.ndarray
) -> Iterator[AnalysisDesign]:
    """The design of the two-view estimate, and that of its doubled correction."""
    cache = Cache()  # its own, so that the halves' components are not kept with the results

    def fit(given: Design, doubled: bool) -> Fit:
        unviewed = [name not in names for name in design.plan.proxies]
        others = tuple(compress(given.proxies, unviewed))
        own = np.repeat(unviewed, [proxy.width for proxy in given.proxies])
        features = given.features[:, own] if others and given.features is not None else None
        return estimator.fit(given.changed(features=features, proxies=others), cache, doubled=doubled)

    rows, plan = design.rows, design.plan
    extras = {**rows.supplement.extras, estimator.VIEWS: halves}
    rows = replace(rows, supplement=replace(rows.supplement, extras=extras)).keep(kept, "without two views")
    for doubled in (False, True):
        own = replace(plan, estimator=replace(plan.estimator, fit=partial(fit, doubled=doubled)))
        yield replace(build_design(replace(rows, plan=own)), brief=True)
