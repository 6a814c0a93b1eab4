"""Whether the slope of a calibration line is far enough from zero to divide by, and what to say if it is not."""

from dataclasses import replace

import numpy as np

from studyspec.analysis.build import AnalysisDesign
from studyspec.correction.calibration_labels import LabelSet
from studyspec.correction.calibration_line import Line, fit_lines
from studyspec.errors import StudyError, in_words
from studyspec.findings import Finding
from studyspec.wording import listed

CLEAR_SLOPE = 1.5
"""In half-widths from zero. With many labels, useless predictions reach one in 5% of samples, and this in 0.3%."""


def half_widths(line: Line, level: float) -> float:
    """How far the slope is from zero. Beyond one, Fieller's interval has ends."""
    half = line.slope_interval(level).width / 2
    return abs(line.slope) / half if half else np.inf if line.slope else 0.0


def is_clear(line: Line, level: float) -> bool:
    """Between regions it is enough that the interval has ends: more labels would not narrow their spread."""
    return half_widths(line, level) > (CLEAR_SLOPE if line.carried == 1 else 1)


def _pooled(labels: LabelSet) -> Line:
    """With nothing held fixed, which is what fewer labels would give."""
    bare = replace(labels, controls=labels.controls[:, :0], fixed_effects=labels.fixed_effects[:, :0])
    return fit_lines(bare, shifted=False, bounds=False)[0]


def is_usable(line: Line, labels: LabelSet | None, level: float) -> bool:
    """An interval with ends will do, once the pooled slope shows that the predictions are not useless."""
    if is_clear(line, level):
        return True
    if labels is None or not half_widths(line, level) > 1:
        return False
    pooled = _pooled(labels)
    return is_clear(pooled, level) and pooled.slope * line.slope > 0


def describe_slope(line: Line, labels: LabelSet | None, level: float) -> str:
    """Such as "0.54 (0.16 to 0.93), with `unit` held fixed"."""
    slope = line.slope_interval(level)
    text = f"{slope.estimate:.2g} ({slope.conf_low:.2g} to {slope.conf_high:.2g})"
    if labels is None:
        return text
    names = list(labels.held_fixed)
    if labels.regions is not None:
        names = [name for name in names if name != labels.regions.column]
        text += f" in a new region, to judge by the {len(labels.regions)} that have labels"
    held = [listed([name]) for name in names] + (["the treatment"] if line.shift else [])
    return f"{text}, with {in_words(held)} held fixed" if held else text


def _remedy(labels: LabelSet | None, level: float) -> str:
    if labels is None:
        return "Give labels in place of the stated slope, or improve the predictions."
    if labels.regions is not None:
        return "Add labels in the analysis's own rows or in more regions, or improve the predictions."
    if labels.held_fixed and is_clear(pooled := _pooled(labels), level):
        return (
            f"With nothing held fixed it is {describe_slope(pooled, None, level)}, but predictions can follow levels "
            "and miss the changes that the analysis compares.\nAdd labels whose true values differ while those stay "
            "the same, or improve the predictions."
        )
    return "Add labels, or improve the predictions."


def require_usable(design: AnalysisDesign, line: Line, labels: LabelSet | None) -> None:
    plan, level = design.plan, design.plan.spec.level
    if is_usable(line, labels, level):
        return
    slope = describe_slope(line, labels, level)
    message = f"the slope of the predictions of `{plan.outcome}` on its true value is {slope}"
    hint = f"`{plan.correction}` divides by that slope, which is too near zero.\n{_remedy(labels, level)}"
    raise StudyError([Finding("flat-calibration", "error", message, hint, plan.at("correction"))])
