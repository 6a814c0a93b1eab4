"""The days that a continuous series lacks. The mean of January and February is not the year's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from studyspec.data.period_days import DAY
from studyspec.imagery.readings import PART_OF_WINDOW
from studyspec.imagery.sources.scenes import Pass
from studyspec.imagery.windows import season_spans
from studyspec.spec.imagery import Imagery, Season

MOST_DAYS = 0.95
"""What a row needs of the share that the best-covered window has. A year may lack some days, but not a month."""


@dataclass(frozen=True)
class Record:
    """The unbroken stretches of a series whose dates follow one another, as days, dekads and months do."""

    first: np.ndarray
    last: np.ndarray
    step: int
    """The days of its longest date."""

    @classmethod
    def of(cls, passes: Sequence[Pass], first: np.ndarray, last: np.ndarray) -> "Record | None":
        """From each date's days. None for scenes that come now and then, and for whole years, which have no season."""
        if np.isnat(first).any() or (step := int((last - first).max() // DAY) + 1) >= 365:
            return None
        # Over a wide area some scene is taken on every day, so it is one tile's dates that tell.
        tiles = [{(scene.rasters[0].crs, scene.rasters[0].bounds) for scene in scenes} for scenes in passes]
        ((usual, _),) = Counter(tile for own in tiles for tile in sorted(own)).most_common(1)
        own = np.array([usual in one for one in tiles])
        dates = len(np.unique(first[own]))
        if dates < (2 if step > 1 else 3) or 2 * (len(_stretches(first[own], last[own])[0]) - 1) > dates - 1:
            return None
        return cls(*_stretches(first, last), step)

    def shortfalls(self, starts: np.ndarray, ends: np.ndarray, entry: Imagery) -> tuple[list[str], str]:
        """Why each window has too few days, or else empty; and what even the best of them lacks, if much.

        Windows that lack alike, as when only the summers were saved, can be compared, so they are kept.
        """
        found = [self._covered(start, end, entry.season) for start, end in zip(starts, ends, strict=True)]
        best, lacks = max(found)
        least = entry.least_covered(MOST_DAYS * best)
        reasons = [reason if share < least else "" for share, reason in found]
        return reasons, lacks if best < MOST_DAYS and not entry.min_usable else ""

    def _covered(self, start: np.datetime64, end: np.datetime64, season: Season | None) -> tuple[float, str]:
        """The share of a window that is covered, and what is not. An end that is NaT is the series' own.

        Fewer days than a date has are no gap, but what the window cut off one.
        """
        low, high = self.first[0] if np.isnat(start) else start, self.last[-1] if np.isnat(end) else end
        gaps, days = [], 0
        for first, last in season_spans(low, high, season) if season else [(low, high)]:
            first, last = max(first, low), min(last, high)
            opens, closes = np.append(first, self.last + DAY), np.append(self.first - DAY, last)
            opens, closes = np.maximum(opens, first), np.minimum(closes, last)
            lengths, days = (closes - opens) // DAY + 1, days + int((last - first) // DAY) + 1
            cut = ((opens == first) | (closes == last)) & (lengths < self.step) & ~_whole_month(opens, closes)
            gaps += [(lengths[at], opens[at], closes[at]) for at in np.flatnonzero((lengths > 0) & ~cut)]
        if not gaps:
            return 1.0, ""
        lacking, (_, opens, closes) = sum(gap[0] for gap in gaps), max(gaps)
        reason = f"{PART_OF_WINDOW} {lacking:,} of the window's {days:,} days ({opens} to {closes})"
        return 1 - lacking / days, reason


def _stretches(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(first)
    first, reached = first[order], np.maximum.accumulate(last[order])
    broken = first[1:] > reached[:-1] + DAY
    return first[np.r_[True, broken]], reached[np.r_[broken, True]]


def _whole_month(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    return (first == first.astype("M8[M]")) & (last + DAY == (last + DAY).astype("M8[M]"))
