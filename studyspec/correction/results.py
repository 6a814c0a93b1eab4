"""What the correction adds to `diagnostics`."""

from typing import Literal

from pydantic import Field

from studyspec.results.measurements import Bounded
from studyspec.results.record import Entry, Real, Record


class LabelDraw(Record):
    """How the labels were drawn."""

    labels: int
    """The number that the correction used."""
    effective_labels: Real | None = None
    """Kish's effective size of the labels, under inverse probability weights."""
    labelled_groups: int | None = None
    """The number of groups with labels, where labels were found to come in groups."""
    probability: Literal["known", "estimated", "equal"] | None = None
    """Where the labelling probabilities are from."""
    probability_range: tuple[float, float] | None = None
    probability_varies_with: tuple[str, ...] = ()
    """The blocks of covariates that an estimated labelling probability depends on."""
    assumption: str = ""
    """What the correction rests on, and the data cannot confirm."""


class Correction(LabelDraw, Entry):
    """How the labels corrected the estimate for prediction error."""

    key = "correction"

    method: Literal["ppi", "predict-then-debias", "ppi++", "calibration", "rsv", "labels"]
    """What ran. `ppi` is studyspec's pseudo-outcome; with `labels`, every row had one and no prediction was used."""
    nodes: tuple[str, ...]
    rows: int
    omitted: dict[str, str] = Field(default_factory=dict)
    """For each comparison that could not be made, why."""
    label_worth: Real | None = None
    """The variance of the labels-only estimate over that of the corrected one."""
    r2: Real | None = None
    """Of the recalibrated prediction, on held-out labels."""
    labels_only_weight: Real | None = None
    """The weight of the labels-only estimate, where the headline is pooled with it."""
    prediction_weight: Real | None = None
    """The tuned weight of the predictions in predict-then-debias."""
    label_noise: dict[str, bool] = Field(default_factory=dict)
    """For each treatment or control whose labels' noise would bias the effect, whether it has a `label_variance`."""
    labels_in_analysis: int | None = None
    """Under `calibration`, those of the labels that lie in the analysis's own rows."""
    intercept: Real | None = None
    """Of the calibration line of prediction on truth."""
    slope: Bounded | None = None
    held_fixed: tuple[str, ...] = ()
    """The fixed effects and controls of that line."""
    labels_from: Literal["analysis", "table", "training", "stated"] | None = None
    """What that line is from: the analysis's rows, the whole table, the `training` table, or the study file."""
    label_error: Literal["none", "declared", "instrument", "bounds"] | None = None
    """How it allows for the labels' own error."""
    slope_range: tuple[float, float] | None = None
    """The slopes that the interval spans: of both regressions, or at the ends of the stated rates of error."""
    regions: int | None = None
    """The number of regions whose spread is carried into the slope and the interval."""
    shift: Bounded | None = None
    """The treatment's effect on the predictions at equal true values. Its 95% interval spans any `slope_range`."""
    shift_p_value: Real | None = None
    shift_weight: Real | None = None
    """Where its test rejects, the share of the shift that the estimate removes. The interval allows for all of it."""
    weak_slope: str | None = None
    """In words, a slope that the interval divides by, if it lies within 1.5 half-widths of zero."""
    simple_estimate: Real | None = None
    """Under `rsv`, the estimate with the prediction itself as the representation."""
    j_statistic: Real | None = None
    """Of the test that it and the efficient representation estimate the same effect."""
    j_p_value: Real | None = None
