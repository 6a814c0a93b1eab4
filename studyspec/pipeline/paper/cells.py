"""What every table of a paper shares: the user's labels, rounding, and what may be said of an interval."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from studyspec.errors import in_words
from studyspec.estimators.regression.results import FirstStageStrength
from studyspec.extensions.paper.settings import TableLook
from studyspec.pipeline.fitted import is_t_interval
from studyspec.pipeline.paper.layout import Cell, Number
from studyspec.report import wording
from studyspec.results.analysis import AnalysisResult
from studyspec.results.intervals import Stated
from studyspec.results.record import find
from studyspec.results.study import Results

STARS = (0.1, 0.05, 0.01)
STARS_NOTE = "* p < 0.1, ** p < 0.05, *** p < 0.01."


@dataclass(frozen=True)
class Labels:
    """What to print for a name."""

    given: Mapping[str, str]

    def __call__(self, name: str) -> str:
        """An interaction, or a level of a category, takes the labels of its parts."""
        if name in self.given:
            return self.given[name]
        if len(parts := re.split(r":(?! |[^\[(]*[\])])", name)) > 1:
            return " × ".join(map(self, parts))
        if level := re.fullmatch(r"(?:C\((.+)\)|([^(]+))\[(?:T\.)?(.*)\]", name):
            return f"{self(level[1] or level[2])}: {self.given.get(level[3], level[3])}"
        return name

    def title(self, text: str) -> str:
        """For an axis, whose title may be a bare name, or end in one, as `Effect on wealth` does."""
        start, on, name = text.partition(" on ") if text not in self.given else ("", "", text)
        return start + on + self.given[name] if name in self.given else self.within(text)

    def within(self, text: str) -> str:
        """For the names that one of our own sentences has in backticks."""
        return re.sub(r"`([^`]+)`", lambda found: self(found[1]), text)


@dataclass(frozen=True)
class Source:
    """One analysis that a table shows."""

    heading: str
    """Its name in the table, before any label; empty if it has none."""
    name: str
    study: Results

    @property
    def result(self) -> AnalysisResult | None:
        """None if it was withheld."""
        return self.study.analyses.get(self.name)


@dataclass(frozen=True)
class Inference:
    """What may be printed of an estimate. NaN stands for what may not."""

    estimate: float
    std_error: float
    """Only where the interval is the estimate ± t standard errors, so that a reader may take their ratio."""
    conf_low: float
    conf_high: float
    p_value: float
    """Only where it falls on the same side of 1 − level as the interval says."""
    level: float

    @property
    def stars(self) -> str:
        """Without a p-value, those that the interval alone can vouch for."""
        if not math.isnan(self.p_value):
            return "*" * sum(self.p_value < limit for limit in STARS)
        excludes = self.conf_low > 0 or self.conf_high < 0
        return "*" * sum(excludes and 1 - self.level <= limit + 1e-9 for limit in STARS)

    @property
    def spread(self) -> float:
        """About a standard error, to round by."""
        half = (self.conf_high - self.conf_low) / 4
        return next(
            (each for each in (self.std_error, half, abs(self.estimate)) if 0 < each < math.inf), math.nan
        )


def inference(entry: Stated, level: float, df: float | None) -> Inference:
    """With ``df`` None, the degrees of freedom are not known, and so no standard error is vouched for."""
    regular = df is not None and is_t_interval(entry, df, level)
    agrees = (entry.p_value < 1 - level) == (entry.conf_low > 0 or entry.conf_high < 0)
    error, p_value = entry.std_error if regular else math.nan, entry.p_value if agrees else math.nan
    return Inference(entry.estimate, error, entry.conf_low, entry.conf_high, p_value, level)


def robust_ends(result: AnalysisResult) -> tuple[float, float] | None:
    """Under a weak instrument, the Anderson-Rubin interval that the report states in place of the usual one."""
    stage = find(result.diagnostics, FirstStageStrength)
    return stage.span(result.estimate) if stage else None


def headline(result: AnalysisResult) -> Inference:
    if ends := robust_ends(result):
        return Inference(result.estimate, math.nan, *ends, math.nan, result.level)
    return inference(result, result.level, result.df)


def headline_term(result: AnalysisResult) -> str:
    """With several arms the headline is also one of the terms, under its arm's name."""
    levels = {key: term.estimate for key, term in result.terms.items() if key.endswith("]")}
    return next((key for key in levels if math.isclose(levels[key], result.estimate)), result.treatment)


def decimals(look: TableLook, spreads: Iterable[float]) -> int:
    """Three; more if the smallest spread would keep under two figures, and fewer if it would keep over four."""
    if look.decimals is not None:
        return look.decimals
    least = min((each for each in spreads if 1e-11 < each < math.inf), default=1)
    power = math.floor(math.log10(least))
    return max(3, 1 - power) if power < 1 else int(power == 1)


def digits(value: float, places: int) -> str:
    return wording.fixed(value, places) if math.isfinite(value) else wording.number(value)


def number(value: float | None, places: int, stars: str = "") -> Cell:
    if value is None or not math.isfinite(value):
        return wording.number(value)
    return Number(digits(value, places), stars)


def p_cell(value: float | None) -> Cell:
    return wording.DASH if value is None or math.isnan(value) else Number(wording.p_value(value))


def by_column(said: Sequence[str]) -> list[str]:
    """A sentence for each column, or an empty one, as notes. Columns that say the same share theirs."""
    notes = []
    for sentence in filter(None, dict.fromkeys(said)):
        columns = [f"({index})" for index, own in enumerate(said, 1) if own == sentence]
        noun = "Column" if len(columns) == 1 else "Columns"
        whole = len(columns) == len(said)
        notes.append(
            sentence[0].upper() + sentence[1:] if whole else f"{noun} {in_words(columns)}: {sentence}"
        )
    return notes


def notes(look: TableLook, labels: Labels, own: Iterable[str]) -> str:
    return " ".join(filter(None, [look.notes, *map(labels.within, dict.fromkeys(own))]))
