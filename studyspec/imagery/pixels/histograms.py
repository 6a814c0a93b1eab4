"""One weighted histogram for each unit, on which the expression of each of its rows is then evaluated.

A class of the histogram is one combination of an expression's parts that depend on the pixel alone. For
`treecover2000 >= 30 & lossyear == year - 2000` those are `treecover2000 >= 30` and `lossyear`: 50 classes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import sparse

from studyspec.data.evaluate import evaluate
from studyspec.imagery.cache import Arrays
from studyspec.imagery.pixels.channels import Channel, PixelFormula, taken_apart
from studyspec.imagery.pixels.chunks import Cases, ragged_range
from studyspec.imagery.pixels.coverage import Spans
from studyspec.imagery.pixels.measures import DirectMeasure
from studyspec.imagery.pixels.reducers import Runs, ZonalSums, finish, tally
from studyspec.spec.syntax import Tree, Variable

BATCH = 2**21
"""Values that are evaluated at once."""
HECTARE = 10_000


@dataclass(frozen=True)
class Factored:
    """A measure as an expression over its pixel parts and its row's columns."""

    measure: DirectMeasure
    tree: Tree
    parts: Mapping[str, Tree]

    @classmethod
    def of(cls, measure: DirectMeasure) -> "Factored":
        if not measure.columns:
            return cls(measure, Variable("value"), {"value": measure.tree})
        return cls(measure, *taken_apart(measure.tree, measure.names))

    def classes(self, bands: Mapping[Channel, np.ndarray]) -> list[np.ndarray]:
        """Each part's value, and last whether the pixel is seen at all."""
        measure = self.measure
        unseen = np.logical_and.reduce([np.isnan(bands[channel]) for channel in measure.channels])
        formulas = (PixelFormula(part, measure.names, measure.channels) for part in self.parts.values())
        return [*(formula.per_pixel(bands) for formula in formulas), (~unseen).astype(np.float32)]

    def value(self, classes: Sequence[np.ndarray], columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """The arguments broadcast against each other. A row that lacks one of its columns has no value."""
        named = dict(zip(self.parts, classes[:-1], strict=True)) | dict(columns)
        known = classes[-1] > 0
        for column in columns.values():
            known = known & ~np.isnan(column)
        return np.where(known, evaluate(self.tree, named.__getitem__), np.float64(np.nan))


@dataclass(frozen=True)
class Counts:
    """Entries of the histograms, from one tile. A line is one time slice of one unit."""

    classes: list[np.ndarray]
    """The parts of every measure in turn, with one value for each class."""
    line: np.ndarray
    kind: np.ndarray
    """The class of each entry."""
    sums: np.ndarray
    """(entries, 2) pixels, each by the share that the unit covers; and their weight or ground area."""


def distinct(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A code for each row of some float columns, and the first row with each code. Rows are equal bit for bit."""
    codes, first = np.zeros(len(columns[0]), np.uint32), np.zeros(min(len(columns[0]), 1), np.int64)
    for column in columns:
        words = np.ascontiguousarray(column).view(np.uint32).reshape(len(column), column.itemsize // 4)
        for word in words.T:
            first = _refine(codes, np.ascontiguousarray(word))
    return codes, first


def classify(
    measures: Sequence[Factored], channels: Sequence[Channel], image: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """For an image (slices, channels, ...): (slices, pixels) codes, the class of each code, and the classes."""
    bands = image.swapaxes(0, 1).reshape(len(channels), -1)
    codes, first = distinct(list(bands))
    seen = dict(zip(channels, bands[:, first], strict=True))
    parts = [part for measure in measures for part in measure.classes(seen)]
    kinds, first = distinct(parts)
    return codes.reshape(len(image), -1), kinds, [part[first] for part in parts]


def count(
    classified: tuple[np.ndarray, np.ndarray, list[np.ndarray]],
    spans: Spans,
    by_span: np.ndarray,
    by_pixel: np.ndarray | None,
) -> Counts:
    """A pixel's weight is its span's, times its own if there is one."""
    codes, kinds, classes = classified
    own = np.flatnonzero(np.diff(spans.parts[:, 0], prepend=-1))
    starts = np.append(spans.starts[own], len(spans.pixel))
    found = [
        _count(
            layer, kinds, len(classes[0]), starts, spans.pixel, spans.length, spans.share, by_span, by_pixel
        )
        for layer in codes
    ]
    lines = [spans.parts[own[unit], 0] * len(codes) + index for index, (unit, _, _) in enumerate(found)]
    kind, sums = (np.concatenate([one[index] for one in found]) for index in (1, 2))
    return Counts(classes, np.concatenate(lines), kind, sums)


def reduce_counts(
    measures: Sequence[Factored],
    counts: Sequence[Counts],
    shape: tuple[int, int],
    cases: Cases,
    composite: str,
) -> Iterator[Arrays]:
    """For each measure, `values` and the `usable` pixels: of each case if it has columns, and else of each unit.

    ``shape`` is the number of units and of time slices.
    """
    offsets = np.cumsum([0, *(len(one.classes[0]) for one in counts)])
    kind = np.concatenate([one.kind + offset for one, offset in zip(counts, offsets[:-1], strict=True)])
    line = np.concatenate([one.line for one in counts])
    sums = np.concatenate([one.sums for one in counts]).view(complex).ravel()
    tables = iter([np.concatenate(parts) for parts in zip(*(one.classes for one in counts), strict=True)])
    for factored in measures:
        measure, classes = factored.measure, [next(tables) for _ in range(len(factored.parts) + 1)]
        codes, first = distinct(classes)
        # In the order of their values, so that no sum's rounding depends on the tiles.
        order = np.lexsort([part[first] for part in classes])
        classes, rank = [part[first[order]] for part in classes], np.argsort(order)[codes]
        table = sparse.csr_array((sums, (line, rank[kind])), (shape[0] * shape[1], len(first)))
        unit = cases.footprint if measure.columns else np.arange(shape[0])
        lines = unit * shape[1] + np.arange(shape[1])[:, None]
        columns = {name: cases.columns[name] for name in measure.columns}
        yield _reduce(factored, classes, table, lines, columns, composite)


def _reduce(
    factored: Factored,
    classes: list[np.ndarray],
    table: sparse.csr_array,
    lines: np.ndarray,
    columns: Mapping[str, np.ndarray],
    composite: str,
) -> Arrays:
    """``table`` is (lines, classes), with the cover as the real part and the weight as the imaginary one."""
    measure, (slices, size) = factored.measure, lines.shape
    how = "sum" if measure.reduce == "area" else measure.reduce
    cover = np.ascontiguousarray(table.data.real)
    weight = (
        cover if measure.reduce == "sum" and not measure.weighted else np.ascontiguousarray(table.data.imag)
    )
    setting, first = distinct(list(columns.values()) or [np.zeros(size, np.float32)])
    few = len(first) * len(classes[0]) <= 8 * BATCH and len(first) * table.shape[0] <= 4 * lines.size
    if how in ("mean", "sum") and few:
        settings = {name: column[first] for name, column in columns.items()}
        values = measure.checked(factored.value([part[:, None] for part in classes], settings))
        known, at = np.isfinite(values), lines * len(first) + setting

        def summed(by: np.ndarray, of: np.ndarray) -> np.ndarray:
            by_class = sparse.csr_array((by, table.indices, table.indptr), table.shape)
            return (by_class @ of[:, :1]).take(lines) if (of == of[:, :1]).all() else (by_class @ of).take(at)

        total = summed(weight, np.where(known, values, 0))
        sums = ZonalSums(
            summed(cover, known * 1.0), summed(weight, known * 1.0), total, np.zeros(total.shape)
        )
        value, usable = finish(sums, np.arange(size), size, measure.reduce, composite)
    else:
        value, usable = np.full(size, np.nan), np.zeros(size)
        entries = np.diff(table.indptr)[lines]
        batch = (entries.sum(axis=0).cumsum() - 1) // BATCH
        filled = np.flatnonzero(entries.all(axis=0))
        for own in np.split(filled, np.flatnonzero(np.diff(batch[filled])) + 1) if len(filled) else ():
            lengths = entries[:, own].ravel()
            run, step = ragged_range(lengths)
            entry, starts = table.indptr[lines[:, own].ravel()][run] + step, np.cumsum(lengths) - lengths
            settings = {name: np.tile(column[own], slices)[run] for name, column in columns.items()}
            values = factored.value([part[table.indices[entry]] for part in classes], settings)
            runs = Runs(starts, starts, np.arange(len(run)), cover[entry], weight[entry])
            flat = tally(measure.checked(values)[None], runs, how)
            sums = ZonalSums(*(array.reshape(slices, -1) for array in vars(flat).values()))
            value[own], usable[own] = finish(sums, np.arange(len(own)), len(own), measure.reduce, composite)
    if measure.reduce == "area":
        value /= HECTARE
    return {"values": value, "usable": usable}


@njit(nogil=True, cache=True)
def _refine(codes: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of a code and a word, in place of the codes. Gives the first position of each."""
    keys, first = np.empty(len(codes), np.uint64), np.empty(len(codes), np.int64)
    found, at, bits = 0, 0, 15
    while at < len(codes):  # once for each size of a hash table that is kept mostly empty
        table, shift, last = np.zeros(1 << bits, np.uint32), np.uint64(64 - bits), np.uint64((1 << bits) - 1)
        for code in range(found):
            slot = (keys[code] * np.uint64(0x9E3779B97F4A7C15)) >> shift
            while table[slot]:
                slot = (slot + np.uint64(1)) & last
            table[slot] = code + 1
        while at < len(codes) and found < 1 << (bits - 2):
            key = np.uint64(codes[np.uint64(at)]) << np.uint64(32) | np.uint64(words[np.uint64(at)])
            slot = (key * np.uint64(0x9E3779B97F4A7C15)) >> shift
            while table[slot] and keys[np.uint64(table[slot] - np.uint64(1))] != key:
                slot = (slot + np.uint64(1)) & last
            if not table[slot]:
                keys[found], first[found], table[slot] = key, at, found + 1
                found += 1
            codes[np.uint64(at)] = table[slot] - np.uint32(1)
            at += 1
        bits += 3
    return first[:found].copy()


@njit(nogil=True, cache=True)
def _count(
    codes: np.ndarray,
    kinds: np.ndarray,
    size: int,
    starts: np.ndarray,
    pixel: np.ndarray,
    length: np.ndarray,
    share: np.ndarray,
    by_span: np.ndarray,
    by_pixel: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The unit, the class and the two sums of each entry. ``starts`` is each unit's first span, and the end."""
    room = min(length.sum(), size * len(starts)) + 1
    unit, kind, sums = np.empty(room, np.int32), np.empty(room, np.int32), np.empty((room, 2))
    bins, entry = np.zeros((size, 2)), 0
    for index in range(len(starts) - 1):
        first = entry
        for span in range(starts[index], starts[index + 1]):
            cover, weight, corner = share[span], by_span[span], pixel[span]
            line, step = codes[corner : corner + length[span]], 0
            while step < len(line):
                own, start = kinds[line[np.uint64(step)]], step
                step += 1
                # Maps of classes are mostly runs, and adding to one bin over and over would wait on memory.
                while step < len(line) and kinds[line[np.uint64(step)]] == own:
                    step += 1
                kind[np.uint64(entry)] = own
                entry += bins[own, 0] == 0
                bins[own, 0] += cover * (step - start)
                if by_pixel is None:
                    bins[own, 1] += weight * (step - start)
                else:
                    bins[own, 1] += weight * by_pixel[corner + start : corner + step].sum()
        for at in range(first, entry):
            own = kind[at]
            unit[at], sums[at, 0], sums[at, 1] = index, bins[own, 0], bins[own, 1]
            bins[own, 0] = bins[own, 1] = 0
    return unit[:entry].copy(), kind[:entry].copy(), sums[:entry].copy()
