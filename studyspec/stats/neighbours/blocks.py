"""Compact spatial blocks of equal weight."""

import numpy as np

from studyspec.stats.layout import Layout, compact, group_sizes, group_sums

_APART = 2**30
"""More decimetres than lie between any two places, so that one sort orders the rows within every block."""


def split_space(points: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Codes of at most ``count`` blocks, made by cutting (n, 3) metres across their longest side again and again.

    Points at one place stay in one block.
    """
    # Whole decimetres, so that rounding error cannot move a row of a regular grid across a cut.
    axes, n = np.round(points.T * 10).astype(np.int32, order="C"), len(points)
    # All blocks are cut at once. Each is a run of ``rows``, with its start and the number of blocks to make of it.
    rows, starts, wanted = np.arange(n), np.zeros(1, dtype=np.int64), np.array([count])
    while True:
        sizes = np.diff(starts, append=n)
        extent = np.maximum.reduceat(axes, starts, axis=1) - np.minimum.reduceat(axes, starts, axis=1)
        if not (divided := (wanted > 1) & extent.any(axis=0)).any():
            break
        runs = zip(extent.argmax(axis=0).tolist(), starts.tolist(), (starts + sizes).tolist(), strict=True)
        along = np.concatenate([axes[axis, start:end] for axis, start, end in runs], dtype=np.int64)
        along += (np.arange(len(starts)) * _APART + _APART // 2).repeat(sizes)
        order, along = _sorted(along)
        rows, axes = rows.take(order), axes.take(order, axis=1)
        own = weights.take(rows)
        own /= np.add.reduceat(own, starts).repeat(sizes)
        cut, share = _cuts(along, own.cumsum(), starts, wanted // 2 / wanted + 1e-9)
        below = cut - starts
        first = np.maximum(np.round(wanted * share + 1e-6), np.maximum(wanted - sizes + below, 1))
        first = np.where(divided, np.minimum(first, np.minimum(wanted - 1, below)), 1).astype(np.int64)
        kept = np.column_stack([np.ones_like(divided), divided])
        starts, wanted = np.column_stack([starts, cut])[kept], np.column_stack([first, wanted - first])[kept]
    codes = np.empty(n, dtype=np.int64)
    codes[rows] = np.arange(len(starts)).repeat(sizes)
    return codes


def _sorted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of positive keys, and the keys in it. Sorting them with their rows attached beats an argsort."""
    bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        return (order := keys.argsort()), keys[order]
    packed = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    return packed & (2**bits - 1), np.right_shift(packed, bits, out=packed)


def _cuts(
    along: np.ndarray, passed: np.ndarray, starts: np.ndarray, aim: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each block, the first cut between two places that comes nearest its ``aim``, and the share below it.

    ``passed`` is the running sum of the rows' shares of their blocks.
    """
    block, ends = np.arange(len(starts)), np.r_[starts[1:], len(along)]
    place = along[passed.searchsorted(block + aim).clip(starts, ends - 1)]
    before, after = along.searchsorted(place), along.searchsorted(place, "right")
    # Rows without weight leave the share as it is.
    earliest = along.searchsorted(
        along[passed.searchsorted(passed[before - 1]).clip(starts, ends - 1)], "right"
    )
    nearer = np.abs(passed[before - 1] - block - aim) <= np.abs(passed[after - 1] - block - aim)
    cut = np.where((before > starts) & (nearer | (after == ends)), earliest, after)
    return cut, passed[cut - 1] - block


def spatial_blocks(
    layout: Layout, count: int, *, groups: np.ndarray | None = None, weights: np.ndarray | None = None
) -> np.ndarray:
    """(n,) codes of about ``count`` blocks that keep ``groups`` whole; by default, units and clusters.

    Groups without a location are dealt to blocks of their own, in proportion to their weight.
    """
    groups = layout.together if groups is None else compact(groups)
    weight = group_sizes(groups).astype(float) if weights is None else group_sums(groups, weights)
    placed, centres = layout.together_centres if groups is layout.together else layout.centres(groups)
    spare = int(np.ceil(count * weight[~placed].sum() / weight.sum()))
    block = np.empty(len(placed), np.int64)
    block[~placed] = count + np.arange(1, len(placed) - len(centres) + 1) % max(spare, 1)
    if placed.any():
        block[placed] = split_space(centres, weight[placed], max(count - spare, 1))
    return compact(block)[groups]
