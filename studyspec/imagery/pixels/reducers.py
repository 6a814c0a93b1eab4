"""Zonal statistics: from pixels to one number for each unit.

A unit's pixels may come in parts, from several tiles and time slices.
"""

from dataclasses import dataclass, fields

import numpy as np
from numba import njit


@dataclass(frozen=True)
class ZonalSums:
    """Sums over the usable pixels of each part. Arrays are (slices, parts)."""

    usable: np.ndarray
    """Pixels, each counted by the share of it that the unit covers."""
    weight: np.ndarray
    total: np.ndarray
    extra: np.ndarray
    """What the reduction needs besides: the least or greatest value, squared deviations, or all the values."""

    def split(self, count: int) -> list["ZonalSums"]:
        """The sums of each of several measures, whose slices were summed one after another."""
        arrays = (
            getattr(self, key.name).reshape(count, -1, self.total.shape[1]) for key in fields(ZonalSums)
        )
        return [ZonalSums(*own) for own in zip(*arrays, strict=True)]

    @staticmethod
    def joined(tallies: list["ZonalSums"], order: np.ndarray) -> "ZonalSums":
        return ZonalSums(
            *(np.hstack([getattr(one, key.name) for one in tallies])[:, order] for key in fields(ZonalSums))
        )


@dataclass(frozen=True)
class Runs:
    """The pixels of several parts, laid end to end."""

    starts: np.ndarray
    lines: np.ndarray
    """Where each stretch of neighbouring pixels starts. A part starts a new one."""
    pixels: np.ndarray
    """Their positions in a flattened image."""
    cover: np.ndarray
    """The share of each pixel that its unit covers."""
    weights: np.ndarray
    """All that each pixel counts for."""


def tally(values: np.ndarray, runs: Runs, reduce: str) -> ZonalSums:
    """``values`` is (slices, pixels), not finite where unusable."""
    starts, values = runs.starts, np.ascontiguousarray(values)
    usable, weight, total = part_sums(values, runs.pixels, starts, runs.lines, runs.cover, runs.weights)
    extra = np.zeros(total.shape, object if reduce in _FROM_ALL_VALUES else float)
    if reduce in ("mean", "sum"):
        return ZonalSums(usable, weight, total, extra)
    values = values.take(runs.pixels, axis=1)
    known = np.isfinite(values)
    values, each = np.where(known, values, 0), known * runs.weights
    if reduce in ("min", "max"):
        extreme = np.fmin if reduce == "min" else np.fmax
        extra = extreme.reduceat(np.where(each > 0, values, np.nan), starts, axis=1)
    elif reduce == "std":
        means = np.repeat(
            total / np.where(weight > 0, weight, 1), np.diff(starts, append=values.shape[1]), axis=1
        )
        extra = np.add.reduceat(each * (values - means) ** 2, starts, axis=1)
    elif reduce in _FROM_ALL_VALUES:
        ends = [*starts[1:], values.shape[1]]
        for index, part in np.ndindex(extra.shape):
            run = np.s_[index, starts[part] : ends[part]]
            distinct, codes = np.unique(values[run], return_inverse=True)
            extra[index, part] = np.stack([distinct, np.bincount(codes, each[run])])
    return ZonalSums(usable, weight, total, extra)


def finish(
    parts: ZonalSums, unit: np.ndarray, size: int, reduce: str, composite: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's value, and its usable pixels in a slice. ``unit`` is that of each part.

    The slices are pooled, unless under `least-cloudy` each unit takes only its clearest. A `sum` or an `area` is the
    mean of the slices that show the unit, but slices that are themselves totals over time add up.
    """
    clearest, amount = composite == "least-cloudy", reduce in ("sum", "area")
    if (amount or reduce == "mean") and parts.total.shape == (1, size) and (unit == np.arange(size)).all():
        (usable,), (weight,), (total,) = parts.usable, parts.weight, parts.total
        with np.errstate(all="ignore"):
            return total / weight if reduce == "mean" else np.where(usable > 0, total, np.nan), usable
    by_slice = np.array([np.bincount(unit, row, size) for row in parts.usable])
    kept = np.ones(parts.usable.shape, bool)
    if clearest:
        kept = np.arange(len(by_slice))[:, None] == by_slice.round(6).argmax(axis=0)[unit]
    usable = by_slice.max(axis=0) if clearest else by_slice.mean(axis=0)
    kept &= parts.weight > 0
    owner, extra = np.broadcast_to(unit, kept.shape)[kept], parts.extra[kept]
    weight, total = (np.bincount(owner, array[kept], size) for array in (parts.weight, parts.total))
    value = np.full(size, np.nan)
    with np.errstate(all="ignore"):
        if reduce == "mean":
            value = total / weight
        elif amount:
            whole = clearest or (reduce == composite == "sum")
            value = np.where(usable > 0, total / (1 if whole else (by_slice > 0).sum(axis=0)), np.nan)
        elif reduce == "std":
            between = (
                parts.weight[kept] * (parts.total[kept] / parts.weight[kept] - (total / weight)[owner]) ** 2
            )
            value = np.sqrt(np.bincount(owner, extra + between, size) / weight)
        elif reduce in _FROM_ALL_VALUES:
            order = np.argsort(owner, kind="stable")
            owners, starts = np.unique(owner[order], return_index=True)
            value[owners] = [
                _FROM_ALL_VALUES[reduce](np.hstack(list(own))) for own in np.split(extra[order], starts)[1:]
            ]
        else:
            (np.fmin if reduce == "min" else np.fmax).at(value, owner, extra)
    return value, usable


def _median(counted: np.ndarray) -> float:
    """Of values (first row) with weights (second). With equal weights it is the ordinary median."""
    values, weights = counted[:, np.argsort(counted[0], kind="stable")]
    share = np.cumsum(weights) / weights.sum()
    return float(values[np.searchsorted(share, [0.5 - 1e-12, 0.5 + 1e-12])].mean())


def _mode(counted: np.ndarray) -> float:
    """The value with the greatest weight; of several, the lowest."""
    values, codes = np.unique(counted[0], return_inverse=True)
    weights = np.bincount(codes, counted[1])
    return float(values[np.argmax(weights >= weights.max() * (1 - 1e-9))])


_FROM_ALL_VALUES = {"median": _median, "mode": _mode}


@njit(nogil=True, cache=True, fastmath={"reassoc"})
def _sum(values: np.ndarray) -> float:
    total = 0.0
    for step in range(len(values)):
        total += values[step]
    return total


@njit(nogil=True, cache=True, fastmath={"reassoc"})
def part_sums(
    values: np.ndarray,
    pixels: np.ndarray,
    starts: np.ndarray,
    lines: np.ndarray,
    cover: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """(3, slices, parts) the sums of cover, weight and weighted value, where ``values[:, pixels]`` is finite.

    The arguments are those of `Runs`. Along a line the loads are vector instructions, as unsigned
    indexes need no test for wrapping.
    """
    sums = np.zeros((3, len(values), len(starts)))
    edges = np.append(lines, len(pixels)).astype(np.uint64)
    first_line = np.append(np.searchsorted(lines, starts), len(lines))
    for part in range(len(starts)):  # outermost, so that a part's shares stay in the cache for all the images
        own = range(first_line[part], first_line[part + 1])
        run = slice(edges[own.start], edges[own.stop])
        all_usable, all_weight = _sum(cover[run]), _sum(weights[run])
        for index in range(len(values)):
            image, usable, weight, total = values[index], all_usable, all_weight, 0.0
            for line in own:
                at, pixel = edges[line], np.uint64(pixels[edges[line]])
                for step in range(edges[line + 1] - at):
                    total += weights[at + step] * image[pixel + step]
            if not np.isfinite(total):  # some pixel is unusable, so each has to be looked at
                usable = weight = total = 0.0
                for line in own:
                    at, pixel = edges[line], np.uint64(pixels[edges[line]])
                    for step in range(edges[line + 1] - at):
                        value, share, count = image[pixel + step], cover[at + step], weights[at + step]
                        known = abs(value) < np.inf
                        usable += share if known else 0.0
                        weight += count if known else 0.0
                        total += count * value if known else 0.0
            sums[0, index, part], sums[1, index, part], sums[2, index, part] = usable, weight, total
    return sums
