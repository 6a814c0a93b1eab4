"""What is taken from each unit's pixels: a direct value, an encoder's features, or the pixels themselves."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from studyspec.errors import invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.imagery.pixels.channels import (
    Around,
    Channel,
    PixelFormula,
    bands_among,
    bound,
    over_pixels,
    rewritten,
)
from studyspec.imagery.pixels.scaled_codes import refuse_scaled_codes
from studyspec.imagery.sources.bands import tested_as_codes
from studyspec.imagery.sources.catalogue import Catalogue
from studyspec.spec.direct import Direct
from studyspec.spec.expression import DAILY, TERRAIN
from studyspec.spec.imagery import CURVES
from studyspec.spec.syntax import Call, Chain, Constant, Tree, Variable, calls, show, variables

BY_DATE = ("max", "min", "sum", "variance", *CURVES)
"""Composites that are taken of each date's value. The NDVI of the largest red and near-infrared is no peak."""


@dataclass(frozen=True)
class DirectMeasure(PixelFormula):
    """A direct measure. Its repr is all that decides it."""

    reduce: str
    columns: tuple[str, ...] = ()
    """The variables of ``tree`` that each row has its own value of."""
    weighted: bool = False
    at: KeyPath = field(default=(), repr=False, compare=False)

    @property
    def by_histogram(self) -> bool:
        return bool(self.columns) or self.reduce == "area" or self.within_unit

    @property
    def within_unit(self) -> bool:
        return any(channel.around and channel.around.within_unit for channel in self.channels)

    def checked(self, values: np.ndarray) -> np.ndarray:
        """Its values at some pixels. An area of percentages or of codes would be many times the ground."""
        if self.reduce == "area" and (odd := np.isfinite(values) & (np.abs(values - 0.5) > 0.5 + 1e-6)).any():
            raise invalid_data(
                f"an `area` is of a condition, or of a share from 0 to 1, but some pixel has {values[odd].max():g}",
                "Write a condition as the `value`, such as `cover >= 30`, or a share, such as `cover / 100`.",
                self.at,
            )
        return values

    def by_date(self, composite: str) -> "DirectMeasure":
        """The composite of the expression, in place of the expression of the composite."""
        return self if isinstance(self.tree, Variable) else self._on_each_date(composite)

    def _on_each_date(self, composite: str) -> "DirectMeasure":
        formula = PixelFormula(self.tree, self.names, self.channels)
        averaged = all(channel.averaged for channel in self.channels)
        layer = Channel(self.channels[0].band, averaged=averaged, each_date=formula, composite=composite)
        return replace(self, tree=Variable("value"), names=("value",), channels=(layer,))

    def shared_out(self, band: str, composite: str) -> "DirectMeasure":
        """As a count for each stored pixel of ``band``, shared out by area before files are mosaicked."""
        if composite in ("variance", "peak-day", "start-of-season") or any(
            one.around for one in self.channels
        ):
            raise invalid_study(
                f"this `sum` is of stored pixels, but those of `{band}` differ in size from file to file",
                "Write `reduce: mean` or `area`, or give each size of pixel an entry of `imagery`.",
                self.at,
            )
        dated = self if self.channels[0].each_date else self._on_each_date(composite)
        return replace(dated, channels=(replace(dated.channels[0], counted=band),))

    @property
    def sampled(self) -> bool:
        """Whether a coarser pixel would stand for its centre alone, where no single code is asked for."""
        code = isinstance(self.tree, Variable) and self.channels[0].classes and self.reduce != "mode"
        around = any(channel.around for channel in self.channels)
        return not (code or around or all(channel.averaged for channel in self.channels))


@dataclass(frozen=True)
class EncodedMeasure:
    channels: tuple[Channel, ...]
    key: str
    """A hash of the encoder and of all that it was fitted to."""
    encode: Callable[[np.ndarray], np.ndarray] | None = field(default=None, repr=False, compare=False)
    """None to keep the patches as they are."""
    columns: ClassVar[tuple[str, ...]] = ()


Measure = DirectMeasure | EncodedMeasure


def channel(catalogue: Catalogue, band: str, tested: bool = False) -> Channel:
    """``tested`` says that an expression treats the band as codes."""
    entry, stored = catalogue.entry, catalogue.scenes[0].bands[band]
    preset = entry.preset.band(band) if entry.preset else None
    classes = entry.declares_classes(band) or (tested and (stored.scale, stored.offset) == (1, 0))
    # A lone band of bytes is as likely land cover as a quantity, and sampling a quantity is still unbiased.
    doubtful = (
        not preset
        and stored.plain
        and stored.raster.of_bytes
        and (stored.raster.count == 1 or stored.raster.widened)
    )
    single = any(scene.bands[band].raster.dtype == "float32" for scene in catalogue.scenes)
    return Channel(band, classes, averaged=not (classes or doubtful), single=single)


def visible_bands(catalogue: Catalogue) -> tuple[str, ...]:
    if not catalogue.visible:
        at = ("imagery", catalogue.name, "mask")
        raise invalid_study("the mask uses every band, and an encoder never sees a mask's bands", at=at)
    return catalogue.visible


def only_band(catalogue: Catalogue, hint: str, at: KeyPath) -> str:
    """A lone band may also be its own mask, as in `mask: rain < 0`."""
    bands = catalogue.visible or tuple(catalogue.scenes[0].bands)
    if len(bands) != 1:
        message = f"the imagery `{catalogue.name}` does not have just one band ({', '.join(bands)})"
        raise invalid_study(message, hint, at)
    return bands[0]


def value_of(
    direct: Direct,
    catalogue: Catalogue,
    at: KeyPath,
    settings: Mapping[str, float],
    counted: Callable[[DirectMeasure], DirectMeasure],
) -> DirectMeasure:
    """``settings`` are numbers for the parts that use the row's columns. ``counted`` has the last word on the value."""
    hint = "Say what to measure, as in `value: red` or `value: (nir - red) / (nir + red)`."
    text = with_classes(direct, direct.value or show(Variable(only_band(catalogue, hint, at))))
    refuse_scaled_codes(catalogue, text, at)
    blank = DirectMeasure(Constant(1), (), (), direct.reduce, weighted=bool(direct.weights), at=at)
    measure = _measure(blank, text, catalogue, settings)
    if (patch := direct.min_patch) is None:
        return counted(measure)
    of = _measure(blank, patch.of, catalogue, settings) if patch.of else measure
    around = Around("patch", _formula(of), patch.area, patch.neighbours == 8, patch.within_unit)
    measure = counted(measure)
    return replace(
        measure,
        tree=Chain((measure.tree, Variable("in a patch")), ("*",)),
        names=(*measure.names, "in a patch"),
        channels=(*measure.channels, Channel(of.channels[0].band, around=around)),
    )


def with_classes(direct: Direct, text: str) -> str:
    for codes in direct.classes.values():
        text = f"({text}) in {list(codes)}"
    return text


def _formula(measure: DirectMeasure) -> PixelFormula:
    return PixelFormula(measure.tree, measure.names, measure.channels)


def _measure(
    blank: DirectMeasure, text: str, catalogue: Catalogue, settings: Mapping[str, float]
) -> DirectMeasure:
    entry, tree = catalogue.entry, bound(over_pixels(text, catalogue.columns), settings)
    bands = bands_among(text, catalogue.columns) or [next(iter(catalogue.scenes[0].bands))]
    for call in calls((tree,), *DAILY):
        _require_days(catalogue, call.function, blank.at)
    tested = tested_as_codes(tree) | ({show(tree)} if blank.reduce == "mode" else set())
    layers = {name: channel(catalogue, entry.band_name(name), name in tested) for name in bands}

    def formula(part: Tree) -> PixelFormula:
        part = rewritten(part, terrain)
        names = [name for name in variables(part) if name in layers] or bands[:1]
        return PixelFormula(part, tuple(names), tuple(layers[name] for name in names))

    def terrain(part: Tree) -> Tree | None:
        if not (isinstance(part, Call) and part.function in TERRAIN):
            return None
        if entry.composite in BY_DATE or not set(variables(part)) <= set(bands):
            raise invalid_study(
                f"`{show(part)}` must be of one elevation model",
                f"It takes no column of the table, and no `composite` among {', '.join(BY_DATE)}.",
                blank.at,
            )
        heights = formula(part.arguments[0])
        layers[show(part)] = Channel(heights.channels[0].band, around=Around(part.function, heights))
        return Variable(show(part))

    whole = formula(tree)
    columns = tuple(name for name in variables(whole.tree) if name not in layers)
    measure = replace(blank, tree=whole.tree, names=whole.names, channels=whole.channels, columns=columns)
    on_terrain = any(layer.around for layer in whole.channels)
    share_of_dates = averages_codes(catalogue, tree) and not (columns or on_terrain)
    return measure.by_date(entry.composite) if entry.composite in BY_DATE or share_of_dates else measure


def averages_codes(catalogue: Catalogue, tree: Tree) -> bool:
    """Whether a `mean` over dates would be of codes. That of 10 and 30 is not class 20, so each date is tested."""
    entry, tested = catalogue.entry, tested_as_codes(tree)
    bands = (name for name in variables(tree) if entry.band_name(name) in catalogue.scenes[0].bands)
    return entry.composite == "mean" and any(
        channel(catalogue, entry.band_name(name), name in tested).classes for name in bands
    )


def _require_days(catalogue: Catalogue, function: str, at: KeyPath) -> None:
    """The heat of a median day, or of a month taken for a day, is no season's heat."""
    if catalogue.entry.composite not in BY_DATE:
        hint = f"Write `composite: sum` under `{catalogue.name}`."
        raise invalid_study(
            f"`{function}()` is of each day, not of a {catalogue.entry.composite} over days", hint, at
        )
    spans = [span for scenes in catalogue.passes if (span := scenes[0].span)]
    steps = [(later.first - span.first).days for span, later in pairwise(spans)]
    if any(span.first != span.last for span in spans) or min(steps, default=1) != 1:
        raise invalid_data(
            f"`{function}()` needs one minimum and maximum a day, but `{catalogue.name}` is not a daily series",
            "For hourly temperatures, sum `max(t - 10, 0) / 24`. Monthly means have lost the hot days.",
            at,
        )


def masked(measure: DirectMeasure, catalogue: Catalogue) -> DirectMeasure:
    """With the entry's mask as a part of its expression."""
    mask = _measure(measure, str(catalogue.mask), catalogue, {})
    layers = dict(zip((*mask.names, *measure.names), (*mask.channels, *measure.channels), strict=True))
    return replace(
        measure,
        tree=Call("ifelse", (mask.tree, Constant(math.nan), measure.tree)),
        names=tuple(layers),
        channels=tuple(layers.values()),
        columns=tuple(dict.fromkeys((*mask.columns, *measure.columns))),
    )


def channels_of(measures: Sequence[Measure]) -> list[Channel]:
    return list(dict.fromkeys(channel for measure in measures for channel in measure.channels))
