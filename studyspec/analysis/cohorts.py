"""The cohorts of a staggered adoption: the rows whose treatment starts in the same period."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.stats.layout import compact, group_sizes, group_sums, is_constant_within

Comparison = Literal["never-treated", "not-yet-treated"]
ALWAYS_TREATED = "treated from the start, with no period before to compare"
SWITCHED_OFF = "after its treatment switched off"


@dataclass(frozen=True)
class Timing:
    """When each row's treatment starts and stops."""

    start: np.ndarray
    """(n,) the rank of the period in which it starts; infinite if it never does."""
    switched_off: np.ndarray
    """(n,) true from the period in which it first switches off."""
    step: str = "period"
    """How long one period lasts, as `period_length` has it."""
    first_dose: np.ndarray | None = None
    """(n,) for a treatment that may rise and fall: its unit's first value. ``start`` is then the first change."""
    direction: np.ndarray | None = None
    """(n,) 1 if that change is up and -1 if down; 0 once the dose has also been on the other side."""

    def take(self, rows: np.ndarray) -> "Timing":
        taken: dict[str, Any] = {
            name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        return replace(self, **taken)


@dataclass(frozen=True)
class Cohorts:
    """The timing of an analysis's rows, with its settings for comparing them."""

    timing: Timing
    unit: np.ndarray
    time: np.ndarray
    """(n,) the rank of each row's period."""
    anticipation: int
    """How many periods before its start the treatment may already act."""
    wanted_comparison: Comparison | None
    wanted_changes: Literal["within-units", "between-means"] | None
    comparison_at: KeyPath

    def take(self, rows: np.ndarray) -> "Cohorts":
        return replace(self, timing=self.timing.take(rows), unit=self.unit[rows], time=self.time[rows])

    @cached_property
    def start(self) -> np.ndarray:
        """(n,) each row's cohort. One that the treatment reaches only after the last period is never treated."""
        start = self.timing.start
        later = (start > self.time.max() + self.anticipation) & (start < np.inf)
        return np.where(later, np.inf, start) if later.any() else start

    @cached_property
    def codes(self) -> np.ndarray:
        """(n,) the cohorts in order, from zero without gaps."""
        return compact(self.start.clip(max=self.time.max() + self.anticipation + 1).astype(int))

    @cached_property
    def comparison(self) -> Comparison:
        """A unit that leaves the sample before the last cohort starts is not known to be never treated."""
        never = np.isinf(self.start)
        any_never = (never & (self.time >= self.start[~never].max(initial=0))).any()
        if self.wanted_comparison == "never-treated" and not any_never:
            raise invalid_data(
                "none of the rows that are left is never treated, and seen once the last cohort has started",
                "Check `where`, or compare with the `not-yet-treated`.",
                self.comparison_at,
            )
        return self.wanted_comparison or ("never-treated" if any_never else "not-yet-treated")

    @property
    def serves_as_control(self) -> np.ndarray:
        """(n,) the rows of the units that some cohort is compared with."""
        return np.isinf(self.start) if self.comparison == "never-treated" else self.start > self.start.min()

    @cached_property
    def share_followed(self) -> float:
        """Of the treated rows, the share whose unit is also seen before its treatment."""
        after = self.time >= self.start
        treated = group_sums(self.unit, after)
        return float(treated @ (treated < group_sizes(self.unit)) / treated.sum()) if after.any() else 1.0

    @property
    def within_units(self) -> bool:
        """Whether changes are taken within units, and not between the means of cross-sections."""
        changes = self.wanted_changes
        return changes != "between-means" and self.share_followed >= (1e-12 if changes else 0.5)

    def is_constant_within(self, groups: np.ndarray) -> bool:
        """Whether each of the (n,) groups holds one cohort."""
        return is_constant_within(self.start, groups)
