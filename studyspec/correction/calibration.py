"""`calibration`: undo the shrinkage of a predicted outcome, with a line of prediction on truth.

The estimator runs on ``(prediction - intercept - shift × treatment) / slope``, and Fieller's interval carries the
line's uncertainty. The shift is zero by assumption. Where the labels can estimate it, it is tested, and the interval
does not rest on that assumption. `calibration_line.py` has the equations.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.intervals import with_intervals
from studyspec.correction.calibration_labels import FEWEST_LABELS, LabelSet, label_sets
from studyspec.correction.calibration_line import Line, fit_lines, read_back
from studyspec.correction.calibration_slope import (
    CLEAR_SLOPE,
    describe_slope,
    half_widths,
    is_clear,
    is_usable,
    require_usable,
)
from studyspec.correction.comparisons import labels_alone, with_comparisons
from studyspec.correction.labels import labelled_rows
from studyspec.correction.results import Correction
from studyspec.data.values import is_binary
from studyspec.errors import StudyError, invalid_data, located
from studyspec.results.measurements import Bounded
from studyspec.spec.known_error import KnownError
from studyspec.stats.variance.interval import Interval, adjusted, span
from studyspec.wording import listed

_TEST_LEVEL = 0.95


@dataclass(frozen=True)
class Calibration:
    """In each tuple of lines the first is the fitted one, and any others bound it."""

    assumed: tuple[Line, ...]
    """With no shift."""
    shifted: tuple[Line, ...] = ()
    """With one, where the labels can estimate it."""
    labels: LabelSet | None = None

    @property
    def rejected(self) -> bool:
        """Whether the labels show a shift."""
        return bool(self.shifted) and self.shifted[0].shift_interval(_TEST_LEVEL).p_value < 1 - _TEST_LEVEL

    def not_carried(self) -> "Calibration":
        """For the mean of the labelled regions."""
        assumed, shifted = (
            tuple(replace(line, carried=1.0) for line in lines) for lines in (self.assumed, self.shifted)
        )
        return Calibration(assumed, shifted, self.labels)

    @property
    def lines(self) -> tuple[Line, ...]:
        return self.shifted if self.rejected else self.assumed

    @property
    def shift_weight(self) -> float:
        """The share of the shift that the estimate removes: ``1 - (q/t)²`` beyond the test's critical value q.

        This non-negative garrote starts from zero, so a test that rejects by chance hardly moves the estimate.
        """
        if not self.rejected:
            return 0.0
        held, free = self.assumed[0], self.shifted[0]
        if held.slope * free.slope <= 0 or not is_clear(held, _TEST_LEVEL):
            return 1.0  # the line without a shift gives no estimate to shrink towards
        return float(1 - stdtrit(free.df, (1 + _TEST_LEVEL) / 2) ** 2 * free.covariance[1, 1] / free.shift**2)

    @property
    def applied(self) -> Line:
        """The line of the estimate, taken as exact: the best fit with the shift held at that share."""
        held, last, weight = self.assumed[0], self.lines[0], self.shift_weight
        return Line(held.slope + weight * (last.slope - held.slope), weight * last.shift)


def calibrated(design: AnalysisDesign) -> Estimate:
    """The estimate on the unshrunk predictions of the outcome."""
    spec = design.plan.nodes[design.plan.outcome].measure
    calibration = _stated(design, spec) if spec and spec.states_line else _from_labels(design)
    return reported(unshrunk(design, calibration), design, calibration, method="calibration")


def _stated(design: AnalysisDesign, spec: KnownError) -> Calibration:
    """A published slope; or for a 0/1 map, one less the two rates of error, at their middle and at their ends."""
    at = ("nodes", design.plan.outcome, spec.key)
    if spec.slope:
        line = Line(spec.slope.estimate, covariance=np.diag([spec.slope.std_error**2, 0]))
        require_usable(design, line, None)
        return Calibration((line,))
    assert spec.misclassification is not None
    if design.outcome.min() < 0 or design.outcome.max() > 1:
        raise invalid_data(
            f"the predictions of `{design.plan.outcome}` run from {design.outcome.min():g} to {design.outcome.max():g}",
            "`misclassification` is for a 0/1 map, or the share of a place that such a map marks.",
            (*at, "misclassification"),
        )
    least, most = spec.misclassification.total
    totals = dict.fromkeys([(least + most) / 2, least, most])
    return Calibration(tuple(Line(1 - total) for total in totals))


def _from_labels(design: AnalysisDesign) -> Calibration:
    """The nearest labels that give a clear slope, or else a usable one.

    Further labels serve only if the nearer do not contradict them.
    """
    level, unclear = design.plan.spec.level, []
    sets = label_sets(design)
    for labels in sets:
        found = fitted(design, labels)
        line = found.assumed[0]
        if not is_clear(line, level):
            unclear.append(found)
            continue
        for nearer in unclear:
            own = nearer.assumed[0].slope_interval(level)
            if not own.conf_low <= line.slope <= own.conf_high:
                require_usable(design, nearer.assumed[0], nearer.labels)
                return nearer
        if found.shifted:
            return found
        # These labels cannot test the assumption, but further ones may refute it.
        further = (fitted(design, other) for other in sets if other.treatment is not None)
        return next((other for other in further if other.rejected), found)
    if not unclear:
        raise too_few_labels(design)
    found = next((each for each in unclear if is_usable(each.assumed[0], each.labels, level)), unclear[-1])
    require_usable(design, found.assumed[0], found.labels)
    return found


def too_few_labels(design: AnalysisDesign) -> StudyError:
    plan = design.plan
    return invalid_data(
        f"fewer than {FEWEST_LABELS} rows have both a label and a prediction for `{plan.outcome}`, or their labels "
        "are all equal",
        f"`{plan.correction}` fits a line to such rows, and needs at least {FEWEST_LABELS} that differ.",
        plan.at("correction"),
    )


def fitted(design: AnalysisDesign, labels: LabelSet) -> Calibration:
    bounds = _label_noise(labels) == "bounds"
    with located(design.plan.at("correction")):
        assumed = fit_lines(labels, shifted=False, bounds=bounds)
        shifted = fit_lines(labels, shifted=True, bounds=bounds)
    return Calibration(assumed, shifted, labels)


def _label_noise(labels: LabelSet) -> str:
    if labels.instrument is not None:
        return "instrument"
    if labels.variance is not None:
        return "declared"
    return "none" if is_binary(labels.truth) else "bounds"


def _intercept(design: AnalysisDesign, labels: LabelSet | None, line: Line) -> float:
    if labels is None:
        spec = design.plan.nodes[design.plan.outcome].measure
        return (
            float(np.mean(spec.misclassification.false_positive)) if spec and spec.misclassification else 0.0
        )
    shifts = line.shift * labels.treatment if labels.treatment is not None else 0
    return float(np.average(labels.predicted - line.slope * labels.truth - shifts, weights=labels.weights))


def _divisors(calibration: Calibration, trusted: bool) -> tuple[Line, ...]:
    """The fitted lines whose slopes the interval divides by."""
    return (calibration.lines[0], *(() if trusted else calibration.shifted[:1]))


def unshrunk(design: AnalysisDesign, calibration: Calibration, trusted: bool = False) -> Estimate:
    """The corrected estimate. ``trusted`` assumes away a shift unless the labels show one."""
    plan, labels, level = design.plan, calibration.labels, design.plan.spec.level
    for each in _divisors(calibration, trusted):
        require_usable(design, each, labels)
    line = calibration.applied
    shifts = _intercept(design, labels, line) + line.shift * design.treatment
    scaled = replace(design, outcome=(design.outcome - shifts) / line.slope)
    found = with_intervals(scaled, plan.estimator.fit(scaled))
    naive = _on_predictions(found.interval, line)
    headline = _headline(naive, calibration, line, level, trusted)

    if labels is not None and labels.regions is not None:
        plain = _headline(naive, calibration.not_carried(), line, level, trusted)
        description = (
            f"The labels lay in {len(labels.regions)} groups of `{labels.regions.column}`, whose lines may differ, "
            "so the interval was made for the line of a new group, and not for their mean."
        )
        headline = adjusted(plain, headline, "spread-between-regions", description)

    def widened(exact: Interval, treated: bool) -> Interval:
        """Another effect's interval. Only one of the headline's treatment has its shift."""
        if treated:
            return _headline(_on_predictions(exact, line), calibration, line, level, trusted)
        own = _on_predictions(exact, line.without_shift())
        every = [read_back(own, each.without_shift(), level) for each in calibration.lines]
        return _around(exact.estimate, every)

    def figures(
        estimate: float, std_error: float, low: float, high: float, treated: bool
    ) -> tuple[float, ...]:
        wide = widened(Interval(estimate, std_error, low, high, np.nan, np.inf), treated)
        return wide.std_error, wide.conf_low, wide.conf_high

    terms = {
        name: headline if exact.estimate == found.interval.estimate else widened(exact, False)
        for name, exact in found.terms.items()
    }
    diagnostics = {
        key: entry.widened(figures) if hasattr(entry, "widened") else entry
        for key, entry in found.diagnostics.items()
    }
    return replace(found, interval=headline, terms=terms, diagnostics=diagnostics)


def _on_predictions(found: Interval, line: Line) -> Interval:
    """An interval that took the line as exact, back on the scale of the predictions."""
    low, high = sorted(line.shift + line.slope * end for end in (found.conf_low, found.conf_high))
    return replace(
        found,
        estimate=line.shift + line.slope * found.estimate,
        std_error=abs(line.slope) * found.std_error,
        conf_low=low,
        conf_high=high,
    )


def _around(estimate: float, intervals: list[Interval]) -> Interval:
    """The first of the intervals with this estimate, and bounds that hold it and them all."""
    point = replace(intervals[0], estimate=estimate, conf_low=estimate, conf_high=estimate)
    return span(point, intervals)


def _headline(
    naive: Interval, calibration: Calibration, applied: Line, level: float, trusted: bool
) -> Interval:
    """The interval under the assumption, then each rule that widened or moved it."""
    assumed, shifted = calibration.assumed, calibration.shifted
    if calibration.rejected and not is_clear(assumed[0], level):
        assumed = shifted
    found, bounding = read_back(naive, assumed[0], level), assumed[1:]
    if calibration.rejected:
        freed, bounding = read_back(naive, shifted[0], level), shifted[1:]
        description = (
            "At equal labels, the predictions differed with the treatment. Removing all of that shift would move the "
            f"estimate from {found.estimate:.3g} to {freed.estimate:.3g}. The interval allows for all of it, and the "
            f"estimate for {applied.shift / shifted[0].shift:.0%}, a share that grows with the evidence."
        )
        # A trusted interval is narrow when the test passes, so it cannot also bear the test's false alarms.
        spanned = [freed, found] if trusted else [freed]
        moved = _around((naive.estimate - applied.shift) / applied.slope, spanned)
        found = adjusted(found, moved, "treatment-shift", description)
    elif shifted and not trusted:
        freed, bounding = read_back(naive, shifted[0], level), shifted[1:]
        description = (
            "The labels showed no error that follows the treatment. The interval was extended to allow for as much "
            "as they could not rule out."
        )
        found = adjusted(found, span(found, [freed]), "possible-shift", description)
    bounded = span(found, [read_back(naive, line, level) for line in bounding])
    if calibration.labels is None:
        description = "The interval was extended over the stated ranges of the rates of misclassification."
        return adjusted(found, bounded, "misclassification-range", description)
    description = (
        "The labels' own error was not stated, so the interval was extended to the slope of the reverse regression. "
        "`label_variance` narrows it, and 0 declares the labels exact."
    )
    return adjusted(found, bounded, "label-noise-bounds", description)


def reported(found: Estimate, design: AnalysisDesign, calibration: Calibration, **fields: Any) -> Estimate:
    """With the comparisons and the diagnostics. ``fields`` are further ones of `Correction`."""
    if design.brief:
        return found
    labels, lines, level = calibration.labels, calibration.lines, design.plan.spec.level
    labelled = labelled_rows(design.rows) if design.rows.labels else np.zeros(len(design), bool)
    if labels is not None:
        fields = {"held_fixed": labels.held_fixed, "label_error": _label_noise(labels)} | fields
    if labels is not None and labels.regions is not None:
        fields["regions"] = len(labels.regions)
    if len(lines) > 1:
        fields["slope_range"] = min(line.slope for line in lines), max(line.slope for line in lines)
    if calibration.shifted:
        first, *others = (line.shift_interval(_TEST_LEVEL) for line in calibration.shifted)
        shift = span(first, others)
        fields |= {"shift": _bounded(shift), "shift_p_value": shift.p_value}
    if calibration.rejected:
        fields["shift_weight"] = calibration.shift_weight
    divisors = _divisors(calibration, trusted=fields["method"] == "rsv")
    weakest = min(divisors, key=lambda line: half_widths(line, level))
    if half_widths(weakest, level) <= CLEAR_SLOPE:
        fields["weak_slope"] = describe_slope(weakest, labels, level)
    correction = Correction(
        nodes=design.plan.corrected,
        rows=len(design),
        labels=len(labels or ()),
        labels_from=labels.source if labels else "stated",
        labels_in_analysis=min(labelled.sum(), len(labels)) if labels and labels.source != "training" else 0,
        intercept=_intercept(design, labels, lines[0]),
        slope=_bounded(lines[0].slope_interval(level)),
        assumption=_assumption(calibration),
        **fields,
    )
    alone = labels_alone(design, labelled) if labelled.any() else "no row of the analysis has a label"
    return with_comparisons(found, design, correction, labels_only=alone)


def _assumption(calibration: Calibration) -> str:
    labels = calibration.labels
    if labels is None:
        place = "the stated one"
    elif labels.regions is not None:
        place = "one like those of the regions that have labels"
    else:
        place = "that of the labelled rows"
    if calibration.rejected:
        text = f"The line of prediction on true value and treatment is {place}."
    else:
        text = (
            f"The slope of prediction on true value is {place}, in both arms, and the treatment changes the "
            "predictions only through the true value."
        )
    if labels is not None and labels.not_held:
        text += f" It would be the same with {listed(labels.not_held)} held fixed, which these labels do not allow."
    return text


def _bounded(found: Interval) -> Bounded:
    return Bounded(**{key: getattr(found, key) for key in Bounded.model_fields})
