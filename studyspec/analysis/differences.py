"""What the estimators share that compare cohorts before and after their treatment."""

import numpy as np

from studyspec.analysis.design import Design
from studyspec.errors import invalid_data
from studyspec.spec.dependence import cluster_columns
from studyspec.stats.layout import crossed, first_rows, is_constant_within


def require_differenced(design: Design, paired: bool) -> None:
    """A method that only takes differences needs them to remove the fixed effects, and to stay inside clusters."""
    if effect := not_differenced(design, paired):
        raise invalid_data(
            f"`{design.names.estimator}` cannot absorb `{effect}`, which is neither a unit, a group nor a period",
            "Under `did`, write it as a control with `C()`, or use `estimator: imputation`.",
            design.at("formula"),
        )
    require_whole_units(design, paired)


def not_differenced(design: Design, paired: bool) -> str | None:
    """The first of the formula's fixed effects that differences between cohorts and periods do not remove."""
    cohorts, unit = design.cohorts, design.layout.unit
    assert cohorts is not None
    for effect, groups in design.written_effects.items():
        within = is_constant_within(groups, unit) if paired else cohorts.is_constant_within(groups)
        if not (within or is_constant_within(groups, cohorts.time)):
            return effect
    return None


def require_whole_units(design: Design, paired: bool) -> None:
    """Where changes are taken within units, a cluster must not split one."""
    layout, estimator = design.layout, design.names.estimator
    if not paired or layout.clusters is None:
        return
    for name, clusters in zip(cluster_columns(design.settings.dependence), layout.clusters.T, strict=False):
        if not is_constant_within(clusters, layout.unit):
            raise invalid_data(
                f"the cluster `{name}` changes within units",
                f"`{estimator}` compares each unit with itself, so a unit must lie in one cluster.\n"
                "Cluster by the unit, or by a region that holds whole units.",
                design.at("dependence"),
            )


def compared_cells(design: Design) -> tuple[np.ndarray, tuple[str, ...]] | None:
    """(n,) codes of cohort × period and a name for each; None for a design without cohorts."""
    if (cohorts := design.cohorts) is None:
        return None

    def name(start: float, period: int) -> str:
        cohort = f"the cohort of {design.period_name(start)}" if np.isfinite(start) else "the never treated"
        return f"{cohort} in {design.period_name(period)}"

    cells = crossed(cohorts.codes, cohorts.time)
    return cells, tuple(name(cohorts.start[row], cohorts.time[row]) for row in first_rows(cells))
