"""The final sample of one analysis, with the reason for every row that is left out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from studyspec.analysis.adoption import settle_timing, treatment_timing
from studyspec.analysis.cache import Cache
from studyspec.analysis.cohorts import ALWAYS_TREATED, SWITCHED_OFF, Cohorts, Timing
from studyspec.analysis.design import Names, Proxy
from studyspec.analysis.screening import screen
from studyspec.analysis.several_arms import Arms, find_arms
from studyspec.analysis.supplement import Supplement
from studyspec.analysis.terms import term_values
from studyspec.data.evaluate import is_true, on_rows, truth_of
from studyspec.data.never_treated import refuse_bare_when
from studyspec.data.sample import Coded, Sample
from studyspec.data.timing import require_spacing, require_start
from studyspec.data.values import codes, column, is_binary, is_number, numbers
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.imagery.readings import NO_WINDOW, PART_OF_WINDOW
from studyspec.measurement.records import Labels, Measurements
from studyspec.spec.adoption import Adoption
from studyspec.spec.dependence import Dependence, cluster_columns, strata_column
from studyspec.spec.estimator_choice import settle_method
from studyspec.spec.formula import lag_order
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import Call, calls, show
from studyspec.stats.layout import Layout, as_columns, compact


@dataclass(frozen=True)
class Rows:
    """The rows that an analysis uses. Nothing in them is missing, labels apart."""

    plan: AnalysisPlan
    """With the estimator settled for this treatment."""
    positions: np.ndarray
    """Of these rows in the sample."""
    frame: pd.DataFrame
    """Every column and node. A predicted node holds its predictions."""
    features: Mapping[str, np.ndarray]
    """(n, features) for each indirect node that the analysis names and that has any."""
    labels: Mapping[str, Labels]
    """For each node in ``plan.corrected``."""
    layout: Layout
    periods: pd.Index | None
    """The value of each rank in ``layout.time``."""
    seed: int
    excluded: Mapping[str, np.ndarray]
    """For each reason, in the order applied, the positions in the sample of the rows left out."""
    measured: Measurements
    """Of the whole sample."""
    timing: Timing | None = None
    """Under a strategy whose units fall into cohorts."""
    supplement: Supplement = field(default_factory=Supplement)
    """What methods added, for these rows."""
    arms: Arms | None = None
    """The levels of a treatment such as `C(arm)`."""
    clusters_may_be_periods: bool = False
    """The clusters were read off the fixed effects, with nothing to tell a group from a period."""
    cache: Cache = field(default_factory=Cache, compare=False, repr=False)
    coded: Mapping[str, Coded] = field(default_factory=dict, compare=False, repr=False)
    """Of the whole sample."""

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def names(self) -> Names:
        plan = self.plan
        method = plan.name, plan.strategy.name, plan.estimator.name
        terms = show(plan.formula.treatment), show(plan.formula.outcome)
        return Names(*method, *terms, plan.treatment, plan.outcome, plan.corrected)

    @cached_property
    def proxies(self) -> tuple[Proxy, ...]:
        return tuple(Proxy(self.plan.nodes[name], self.features[name].shape[1]) for name in self.plan.proxies)

    @cached_property
    def cohorts(self) -> Cohorts | None:
        if self.timing is None or self.layout.time is None:
            return None
        wanted = self.plan.spec.section(Adoption) or Adoption()
        settings = wanted.anticipation, wanted.comparison, wanted.changes, self.plan.at("did", "comparison")
        return Cohorts(self.timing, self.layout.unit, self.layout.time, *settings)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """(n,) for each column that a section names, and each mediator: floats, or codes of what is no number."""
        spec = self.plan.spec
        names = (*(name for section in spec.sections for name in section.named), *spec.mediators)
        return {name: _numbers_or_codes(self.frame[name]) for name in names if name in self.frame}

    def codes(self, *names: str) -> np.ndarray:
        """(n,) of the distinct combinations of some columns. Those of the units and periods are mostly known."""
        if len(names) == 1 and (known := self.coded.get(names[0])):
            whole = len(self) == len(known.codes)
            if (known.values if whole else known.values.take(self.positions)).equals(self.frame[names[0]]):
                return known.codes if whole else compact(known.codes[self.positions])
        return codes(*(column(self.frame, name) for name in names))

    def keep(self, kept: np.ndarray, reason: str) -> "Rows":
        """Only the rows of a mask. They get a cache of their own, which goes when they do."""
        if kept.all():
            return self
        return replace(
            self,
            positions=self.positions[kept],
            frame=self.frame[kept],
            features={name: values[kept] for name, values in self.features.items()},
            labels={name: labels.take(kept) for name, labels in self.labels.items()},
            layout=self.layout.take(kept),
            excluded={**self.excluded, reason: self.positions[~kept]},
            timing=self.timing and self.timing.take(kept),
            supplement=self.supplement.take(kept),
            cache=Cache(),
        )


def _numbers_or_codes(values: pd.Series) -> np.ndarray:
    return numbers(values) if is_number(values) else codes(values)


def select_rows(
    plan: Plan,
    analysis: AnalysisPlan,
    sample: Sample,
    measured: Measurements,
    *,
    cache: Cache | None = None,
    timing: Timing | None = None,
) -> Rows:
    """``cache`` is the run's. ``timing``, of the whole sample, stands in for the treatment's own, as in a placebo."""
    refuse_bare_when(plan, analysis, measured.frame)
    frame = _with_lags(analysis, measured.frame, sample)
    timing = timing or treatment_timing(analysis, frame, sample)
    supplement = Supplement.of(hook(analysis, frame, sample, timing) for hook in analysis.supplements)
    kept = np.ones(len(frame), bool)
    excluded = {}

    def leave_out(reasons: Iterable[tuple[str, np.ndarray]]) -> None:
        for reason, unfit in reasons:
            if (lost := unfit & kept).any():
                excluded[reason] = np.flatnonzero(lost)
                kept[lost] = False

    leave_out([*_reasons(plan, analysis, frame, measured), *supplement.excluded.items()])
    for later in supplement.among:
        leave_out((added := later(kept)).excluded.items())
        supplement = Supplement.of([supplement, added])
    if not kept.any():
        raise invalid_data(f"no row is left to analyse: {_counted(excluded)}", at=analysis.at("formula"))
    screen(plan, analysis, sample, frame, kept)
    analysis = settle_timing(plan, analysis, sample, timing, kept)
    layout = replace(measured.layout, unit_name=plan.study.data.unit)
    rows = Rows(
        plan=analysis,
        positions=np.arange(len(frame)),
        frame=frame,
        features={name: values for name, values in measured.features.items() if name in analysis.names},
        labels={name: measured.labels[name] for name in analysis.corrected if name in measured.labels},
        layout=layout,
        periods=sample.periods,
        seed=plan.study.seed,
        excluded={},
        measured=measured,
        timing=timing,
        supplement=supplement,
        coded={name: known for name, known in sample.coded.items() if len(known.codes) == len(frame)},
    )
    rows = replace(rows, layout=_clustered(layout, analysis.spec.dependence, rows.codes)).keep(kept, "")
    if arms := find_arms(analysis, rows.frame):
        rows, treatment = replace(rows, arms=arms), (arms.codes(rows.frame) > 0) * 1.0
    else:
        treatment = term_values(analysis.formula.treatment, rows.frame, analysis.at("formula"))
    if analysis.treatment in rows.labels:
        treatment = rows.labels[analysis.treatment].values
    if binary := is_binary(treatment):
        require_start(plan, analysis, sample, rows.frame, rows.positions, treatment)
    rows = _comparable(replace(rows, plan=settle_method(analysis, binary), excluded=excluded))
    if cache is None:
        return rows
    return replace(rows, cache=cache, layout=_sharing(rows.layout, cache))


def _sharing(layout: Layout, cache: Cache) -> Layout:
    """Analyses of the same rows share what is derived from their layout, such as the spatial variance's cells."""
    return replace(layout, cache=cache.get(_layout_cache, layout))


def _layout_cache(layout: Layout) -> dict[object, object]:
    return layout.cache


def _counted(excluded: Mapping[str, np.ndarray]) -> str:
    """How many rows each reason left out."""
    return ", ".join(f"{len(positions):,} {reason}" for reason, positions in excluded.items())


def _comparable(rows: Rows) -> Rows:
    """Without the rows that have no untreated past to be compared with, or that treatment has left."""
    if (cohorts := rows.cohorts) is None:
        return rows
    name, at = show(rows.plan.formula.treatment), rows.plan.at("formula")
    always = cohorts.start - cohorts.anticipation <= cohorts.time.min()
    reversal = cohorts.timing.switched_off
    if not ((cohorts.time >= cohorts.start) & ~always & ~reversal).any():
        lost = f" (left out: {_counted(rows.excluded)})" if rows.excluded else ""
        raise invalid_data(
            f"no row with `{name}` has an untreated period before it{lost}",
            f"Under `{rows.plan.strategy}` the treatment is 0 until it starts and 1 from then on, and earlier "
            "periods must be in the sample.\nIf it marks a group in every period, multiply it by the periods after.",
            at,
        )
    rows = rows.keep(~always, ALWAYS_TREATED).keep(~reversal[~always], SWITCHED_OFF)
    cohorts = rows.cohorts
    assert cohorts is not None
    if cohorts.start.min() == cohorts.start.max():
        raise invalid_data(
            f"every row that is left starts `{name}` in the same period, so there is no comparison group",
            "It needs units that are treated later or never. Check `where`, and which rows have missing values.",
            at,
        )
    _ = cohorts.comparison  # refuses one that the rows cannot give
    share, changes = cohorts.share_followed, cohorts.wanted_changes
    if rows.plan.strategy.cross_sections and (
        0 < share < 0.5 if changes is None else changes == "within-units" and not share
    ):
        raise invalid_data(
            f"only {share:.0%} of the treated rows belong to a unit that is also seen before treatment",
            "These rows are neither a panel nor separate cross-sections, and the two give different estimates.\n"
            "Choose with `did: {changes: within-units}`, which leaves out the rest, or `between-means`.",
            rows.plan.at("strategy"),
        )
    return rows


def with_clusters(layout: Layout, frame: pd.DataFrame, dependence: Dependence, at: KeyPath = ()) -> Layout:
    """With the clusters that ``dependence`` declares, if any. A row that lacks its cluster has the code -1."""
    return _clustered(layout, dependence, lambda name: codes(column(frame, name, at)))


def _clustered(layout: Layout, dependence: Dependence, codes_of: Callable[[str], np.ndarray]) -> Layout:
    names = tuple(cluster_columns(dependence))
    clusters = as_columns(list(map(codes_of, names)), len(layout)) if names else None
    strata = codes_of(name) if (name := strata_column(dependence)) else None
    return replace(layout, clusters=clusters, cluster_names=names, strata=strata)


def _reasons(
    plan: Plan, analysis: AnalysisPlan, frame: pd.DataFrame, measured: Measurements
) -> list[tuple[str, np.ndarray]]:
    reasons = []
    filters: dict[KeyPath, str | None] = {
        ("data", "where"): plan.study.data.where,
        analysis.at("where"): analysis.spec.where,
    }
    for at, text in filters.items():
        if text is not None:
            holds = truth_of(text, frame, at)
            reasons += [
                (f"missing a value in `{text}`", np.isnan(holds)),
                (f"outside `{text}`", ~is_true(holds)),
            ]
    if measured.layout.lonlat is not None and needs_locations(analysis):
        reasons.append(("missing a location", np.isnan(measured.layout.lonlat[:, 0])))
    for name in (*analysis.names, *_lags(analysis)):
        reason, lacks = lacking(plan, name, frame, measured, analysis.at("formula"))
        if not (lacks.any() and _only_divides(analysis, name, frame, lacks)):
            reasons += [*_short_of_days(plan, name, measured, lacks), (reason, lacks)]
    if analysis.spec.weights:
        reasons.append(
            ("a weight of zero", numbers(frame[analysis.spec.weights], analysis.at("weights")) == 0)
        )
    return reasons


def _only_divides(analysis: AnalysisPlan, name: str, frame: pd.DataFrame, lacks: np.ndarray) -> bool:
    """Whether rows can do without a moderator: groups are estimated apart, or no untreated row has a value."""
    spec = analysis.spec
    if name not in spec.moderators or name in analysis.formula.names or spec.named.count(name) > 1:
        return False
    if not analysis.strategy.by_adjustment:
        return True
    untreated = term_values(analysis.formula.treatment, frame, analysis.at("formula"), missing=True) == 0
    return bool(untreated.any() and lacks[untreated].all())


def _short_of_days(
    plan: Plan, name: str, measured: Measurements, unfit: np.ndarray
) -> list[tuple[str, np.ndarray]]:
    """Of the rows without a node, those that lack their window's dates, or the scenes for all its days."""
    node = plan.nodes.get(name)
    read = measured.readings.coverage.get(str(node.imagery)) if node and node.reads_pixels else None
    if read is None or read.incomplete is None or not unfit.any():
        return []
    in_part = unfit.copy()
    in_part[unfit] = [reason.startswith(PART_OF_WINDOW) for reason in read.incomplete[unfit]]
    return [
        (f"no window for `{name}`", unfit & (read.incomplete == NO_WINDOW)),
        (f"an incomplete window for `{name}`", in_part),
        (f"an incomplete total for `{name}`", unfit & (read.incomplete != "")),
    ]


def lacking(
    plan: Plan, name: str, frame: pd.DataFrame, measured: Measurements, at: KeyPath = ()
) -> tuple[str, np.ndarray]:
    """The reason and the mask of the rows that have no value, or no features, for a node or column."""
    node = plan.nodes.get(name)
    reason = f"no usable pixels for `{name}`" if node and node.reads_pixels else f"missing `{name}`"
    if node and node.reads_pixels and plan.study.imagery[str(node.imagery)].composite == "sum":
        reason = f"no usable pixels on some date of the total for `{name}`"
    if node and node.kind == "proxy":
        return reason, np.isnan(measured.features[name]).any(axis=1)
    return reason, column(frame, name, at).isna().to_numpy()


def needs_locations(analysis: AnalysisPlan) -> bool:
    """Whether a row without a location cannot be used, in a study that has locations."""
    dependence = analysis.spec.dependence
    if any(section.needs_locations for section in analysis.spec.sections):
        return True
    return dependence != "independent" and not cluster_columns(dependence)


def _lags(analysis: AnalysisPlan) -> dict[str, Call]:
    """Each `lag()` of the formula, inner ones first."""
    lags = calls((analysis.formula.outcome, *analysis.formula.right), "lag")
    return {show(call): call for call in reversed(lags)}


def _with_lags(analysis: AnalysisPlan, frame: pd.DataFrame, sample: Sample) -> pd.DataFrame:
    """A column for each lag, named by its text. A gap in a unit's periods gives a missing value."""
    for text, call in _lags(analysis).items():
        assert sample.time is not None  # the plan refuses lags without a panel
        require_spacing(sample, f"`{text}`", analysis.at("formula"))
        values = numbers(on_rows(call.arguments[0], frame, analysis.at("formula")))
        rows = pd.MultiIndex.from_arrays([sample.unit, sample.time])
        earlier = rows.get_indexer(pd.MultiIndex.from_arrays([sample.unit, sample.time - lag_order(call)]))
        frame = frame.assign(**{text: np.where(earlier < 0, np.nan, values[earlier])})
    return frame
