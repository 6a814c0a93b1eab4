"""Which dates make up a total: those that cover each day of its window exactly once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from studyspec.data.period_days import DAY
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.imagery.sources.scenes import Pass, Scene, same_pixels
from studyspec.imagery.windows import season_spans
from studyspec.spec.imagery import Season

SHORTEST_STEP = 5
"""Days. Scenes that are closer together than a pentad are a daily series, from which some days are absent."""
MODIS_STEPS = (8, 16)
LONGEST_CUT = 31
"""Days. A share of a longer scene, such as a year's rain, says little of those days."""


@dataclass(frozen=True)
class Series:
    """The first and last day that each date of a catalogue adds to a total. Dates are in the order of time."""

    first: np.ndarray
    last: np.ndarray
    steps: Sequence[Sequence[int]] | None = None
    """Where days have several time steps, the positions of each date's. A day that lacks one is no date."""

    @classmethod
    def of_steps(cls, passes: Sequence[Pass], first: np.ndarray, last: np.ndarray) -> "Series | None":
        """None unless some day has several steps."""
        if not any(scenes[0].step for scenes in passes):
            return None
        of_day: dict[object, list[int]] = {}
        for position, scenes in enumerate(passes):
            of_day.setdefault(scenes[0].span, []).append(position)
        wanted = [scenes[0].step.among if scenes[0].step else 1 for scenes in passes]
        whole = [own for own in of_day.values() if len(own) == wanted[own[0]]]
        if not whole:
            scene = next(scenes[0] for scenes in passes if scenes[0].step)
            message = f"no day has all its time steps, as a total needs: see `{scene.name}`"
            raise invalid_data(
                message, "Add the other steps, or write `composite: mean`.", scene.rasters[0].at
            )
        heads = [own[0] for own in whole]
        return cls(first[heads], last[heads], whole)

    @classmethod
    def of(cls, first: np.ndarray, last: np.ndarray) -> "Series":
        """From the days that the scenes state, each of which may stand for the step to the next."""
        if len(first) > 1 and (first == last).all():
            return cls(*_steps(first))
        # MODIS's last composite of a year runs some days into the first of the next.
        new_year = _year_start(last)
        runs_over = (first < new_year) & (last - first < 16 * DAY) & (last - new_year < 7 * DAY)
        counted_from_new_year = (first - _year_start(first)) // DAY % ((last - first) // DAY + 1) == 0
        restarts = counted_from_new_year & ~np.isin(last + DAY, first)
        return cls(first, np.where(runs_over & restarts, new_year - DAY, last))

    def cover(
        self, start: np.datetime64, end: np.datetime64, season: Season | None
    ) -> tuple[np.ndarray, str]:
        """The dates that cover a window; or none, and the reason. An end that is NaT is the series' own."""
        low, high = self.first.min() if np.isnat(start) else start, self.last.max() if np.isnat(end) else end
        chosen: list[int] = []
        for first, last in season_spans(low, high, season) if season else [(low, high)]:
            first, last = np.fmax(first, start), np.fmin(last, end)
            dates, reached = self._chain(first, last)
            if reached <= last:
                return np.empty(0, int), self._reason(reached, first, last)
            chosen += [step for date in dates for step in self.steps[date]] if self.steps else dates
        return np.array(chosen, int), ""

    def prorate(self, start: np.datetime64, end: np.datetime64) -> tuple[np.ndarray, str, tuple[float, ...]]:
        """As `cover`, with the dates that the window's ends cut; and if there are any, each date's share inside it."""
        ends, lengths = [], (self.last - self.first) // DAY + 1
        for day, edges in ((start, self.first), (end, self.last)):
            across = np.flatnonzero((self.first <= day) & (day <= self.last) & (lengths <= LONGEST_CUT))
            ends.append(edges[across[lengths[across].argmin()]] if len(across) else day)
        dates, reason = self.cover(ends[0], ends[1], None)
        if ends == [start, end]:
            return dates, reason, ()
        inside = (np.minimum(self.last[dates], end) - np.maximum(self.first[dates], start)) // DAY + 1
        return dates, reason, tuple((inside.clip(0) / lengths[dates]).tolist())

    def _chain(self, first: np.datetime64, last: np.datetime64) -> tuple[list[int], np.datetime64]:
        """The dates that run on from ``first`` without gap or overlap, and the day after them.

        Of several such runs it is the one of most dates: the twelve months, and not their year.
        """
        inside = np.flatnonzero((self.first >= first) & (self.last <= last))
        starts, following = self.first[inside].tolist(), (self.last[inside] + DAY).tolist()
        # For each day that a run reaches: its length, and its last date.
        best: dict[Any, tuple[int, int]] = {first.item(): (0, -1)}
        for index, start, after in zip(inside.tolist(), starts, following, strict=True):
            if start in best:
                best[after] = max(best.get(after, (0, -1)), (best[start][0] + 1, index))
        dates, day = [], (reached := max(best))
        while (index := best[day][1]) >= 0:
            dates.append(index)
            day = self.first[index].item()
        return dates[::-1], np.datetime64(reached)

    def _reason(self, day: np.datetime64, first: np.datetime64, last: np.datetime64) -> str:
        if len(across := np.flatnonzero((self.first <= day) & (self.last >= day))):
            low, high = self.first[across[-1]], self.last[across[-1]]
            fault = (
                "overlaps another" if first <= low and high <= last else f"is not within {first} to {last}"
            )
            return f"the scene of {low} to {high} {fault}"
        until = np.append(self.first[self.first > day] - DAY, last).min()
        lacking = "time steps are missing on" if self.steps else "no scene in the window covers"
        return f"{lacking} {day}" + (f" to {until}" if until > day else "")


def _year_start(days: np.ndarray) -> np.ndarray:
    return days.astype("M8[Y]").astype("M8[D]")


def _steps(days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scenes that each name one day: a month's or a year's if that far apart, a fixed step's, or else that day's."""
    gaps = np.diff(days) // DAY
    for unit, shortest, longest in (("Y", 365, 366), ("M", 28, 31)):
        periods = days.astype(f"M8[{unit}]")
        if shortest <= gaps.min() <= longest and len(np.unique(periods)) == len(days):
            return periods.astype("M8[D]"), (periods + np.ones(1, f"m8[{unit}]")).astype("M8[D]") - DAY
    step = int(np.bincount(gaps).argmax())
    in_step = (gaps % step == 0) | (days[1:] == _year_start(days[1:]))
    if step < SHORTEST_STEP or (gaps == step).sum() < 2 or not in_step.all():
        return days, days
    after, years = days[-1] + step * DAY, _year_start(days)
    if not ((days - years) // DAY % step).any() and (years[0] < years[-1] or step in MODIS_STEPS):
        after = min(after, _year_start(years[-1:] + 366 * DAY)[0])  # the series restarts each 1 January
    return days, np.minimum(days + step * DAY, np.append(days[1:], after)) - DAY


def refuse_rivals(passes: Sequence[Pass], at: KeyPath) -> None:
    """Two scenes of the same ground and days that differ are versions, or parts; a total cannot tell which."""
    seen: dict[object, Scene] = {}
    for scene in (scene for scenes in passes for scene in scenes if scene.span):
        other = seen.setdefault(
            (scene.span, scene.step, scene.rasters[0].crs, scene.rasters[0].bounds), scene
        )
        if other is not scene and not same_pixels(other, scene):
            raise invalid_data(
                f"`{other.name}` and `{scene.name}` differ, but cover the same ground and days, "
                "which a total counts once",
                "Narrow `scenes` to one of them, or give each its own days in a table of `path`, `date` and `end`.",
                at,
            )
