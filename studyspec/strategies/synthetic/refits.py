"""The other panels on which a synthetic estimate is fitted again, to see how much it varies."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from studyspec.analysis.design import Design
from studyspec.errors import invalid_data
from studyspec.results.intervals import VarianceMethod
from studyspec.strategies.synthetic.groups import Groups, cast_placebos, independent_groups
from studyspec.strategies.synthetic.panel import Arranged, Panel

_DEALT_GROUPS = 30
_ENOUGH_TREATED = 5
"""From this many effective treated groups, their own spread says more than the donors' does."""
_FEWEST_DONOR_GROUPS = 5


@dataclass(frozen=True)
class Refits:
    panels: list[Panel]
    df: float
    method: VarianceMethod
    distinct: bool = False
    """They are placebos, and no donor stands in twice."""
    areas: bool = False
    """They are placebos for several treated units that lie together."""
    treated_groups: np.ndarray | None = None
    """(treated units,) the code of each one's group, if they are placebos for more than one unit."""

    @property
    def placebo(self) -> bool:
        return self.method.name == "placebo"


def jackknife_error(estimates: np.ndarray) -> np.ndarray:
    """(k,) standard errors from (panels, k) estimates."""
    known = np.ma.masked_invalid(estimates)  # a refit may lack the cells behind an estimate
    variance = (known.count(axis=0) - 1) * known.var(axis=0)
    return np.sqrt(np.where(known.count(axis=0) > 1, variance.filled(np.nan), np.nan))


def plan_refits(design: Design, arranged: Arranged) -> Refits:
    """A jackknife over independent groups where enough of them are treated, and placebos where few are."""
    panel = arranged.panel
    groups = independent_groups(arranged.layout, panel.treated, design.settings.dependence)
    sizes = np.bincount(groups.codes, panel.treated)
    able = ~panel.treated & ~(arranged.balanced & np.isnan(panel.outcomes).any(axis=1))
    spare = len(np.unique(groups.codes[able])) if groups.points is None else int(able.sum())
    effective = sizes.sum() ** 2 / (sizes @ sizes)
    needed = max(_FEWEST_DONOR_GROUPS, 2 * int(np.count_nonzero(sizes)))
    if effective < _ENOUGH_TREATED and spare >= needed:
        return _placebos(arranged, groups, able)
    if effective < 2.5 or len(np.unique(groups.codes[~panel.treated])) < 2:
        raise invalid_data(
            f"there are {np.count_nonzero(sizes)} treated and {spare} untreated {groups.kind}: too few for an interval",
            f"With so few treated, the donors must stand in for them, which takes at least {needed}.",
            design.at("dependence"),
        )
    return _jackknife(arranged, groups, sizes)


def _jackknife(arranged: Arranged, groups: Groups, sizes: np.ndarray) -> Refits:
    """Many groups are dealt out in turn, by their numbers of treated units and then by their levels."""
    panel, codes = arranged.panel, groups.codes
    if len(sizes) > 2 * _DEALT_GROUPS:
        first = np.unique(codes[panel.order], return_index=True)[1]
        codes = (np.argsort(np.lexsort([first, sizes])) % _DEALT_GROUPS)[codes]
    weight = np.bincount(codes, 1 / np.where(panel.treated, panel.treated.sum(), (~panel.treated).sum()) ** 2)
    panels = [panel.take(codes != group) for group in range(len(weight))]
    df = max(weight.sum() ** 2 / (weight @ weight) - 1, 1)
    return Refits(panels, float(df), _method("jackknife", groups.kind, len(panels), arranged))


def _placebos(arranged: Arranged, groups: Groups, able: np.ndarray) -> Refits:
    """Panels in which donors take on the treated units' dates.

    Their degrees of freedom are Satterthwaite's, (tr K)² / tr K², where K counts the donors that two placebos share.
    """
    panel = arranged.panel
    patterns, casts = cast_placebos(panel, groups, able)
    donors, position = panel.take(~panel.treated), np.cumsum(~panel.treated) - 1
    panels = []
    for cast in casts:
        start = donors.start.copy()
        for units, pattern in zip(cast, patterns, strict=True):
            start[position[units]] = pattern[: len(units)]
        panels.append(replace(donors, start=start))
    members = csr_array(np.array([each.treated for each in panels]), dtype=float)
    shared = (members @ members.T).toarray()
    shared /= np.sqrt(np.outer(shared.diagonal(), shared.diagonal()))
    df = len(panels) ** 2 / (shared**2).sum()
    method, codes = _method("placebo", groups.kind, len(panels), arranged), groups.codes[panel.treated]
    return Refits(
        panels,
        float(df),
        method,
        distinct=bool(members.sum(axis=0).max() == 1),
        areas=groups.kind == "areas" and bool(np.bincount(codes).max() > 1),
        treated_groups=codes if len(codes) > 1 else None,
    )


def _method(name: str, kind: str, refits: int, arranged: Arranged) -> VarianceMethod:
    method, columns = VarianceMethod(name=name, over=kind, refits=refits), arranged.layout.cluster_names
    return method.model_copy(update={"clusters_by": columns}) if kind != "units" and columns else method
