"""The `imagery` section: which scenes, and how they are shaped into patches."""

import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from studyspec.errors import did_you_mean
from studyspec.spec.archives.choice import FromArchive, with_archive_sensor
from studyspec.spec.base import Count, Model, Name, Names, Number, Share
from studyspec.spec.chips import Chips
from studyspec.spec.data import FileSource, Pinned, Table
from studyspec.spec.datasets import InMemory, by_content
from studyspec.spec.direct import PixelExpression
from studyspec.spec.expression import parse_expression
from studyspec.spec.quantities import DateOrColumn, Distance, Duration, PatchSize, Span
from studyspec.spec.sensors import find_sensor, sensors
from studyspec.spec.sensors.catalogues import COLLECTIONS
from studyspec.spec.sensors.records import Sensor
from studyspec.spec.syntax import Constant, variables


class Window(Model):
    """The time that imagery shows: between two dates, or a length before or after each unit's treatment."""

    start: DateOrColumn | None = Field(None, description="The first day, month or year; or a column of them.")
    end: DateOrColumn | None = Field(None, description="The last of these, included; or a column of them.")
    before: Name | None = Field(None, description="End just before this node's `when`, for each unit.")
    after: Name | None = Field(None, description="Start just after this node's `when`, for each unit.")
    length: Duration | None = Field(None, description="The length of a `before` or `after` window.")
    gap: Duration | None = Field(None, description="The time left between that node and the window.")

    @property
    def anchor(self) -> str | None:
        """The node that it is relative to."""
        return self.before or self.after

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that give each row its own start or end."""
        return tuple(side for side in (self.start, self.end) if isinstance(side, str))

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(map(bool, (self.start or self.end, self.before, self.after))) != 1:
            raise ValueError("give `start` and `end`, or else one of `before` and `after`")
        if self.anchor and not self.length:
            raise ValueError("a window before or after a node needs a `length`, such as `2 y`")
        if not self.anchor and (self.length or self.gap):
            raise ValueError("`length` and `gap` go with `before` or `after`")
        if self.columns and not (self.start and self.end):
            raise ValueError(
                f"`{self.columns[0]}` is no date, and a window from a column needs `start` and `end`"
            )
        if isinstance(self.start, Span) and isinstance(self.end, Span) and self.end.last < self.start.first:
            raise ValueError(f"it ends ({self.end}) before it starts ({self.start})")
        return self


def _day_of_year(text: str) -> str:
    try:
        return f"{date.fromisoformat(f'2000-{text}'):%m-%d}"
    except ValueError:
        raise ValueError(f"`{text}` is not a month and a day, such as `11-01`") from None


class Season(Model):
    """A part of every year. It may cross New Year, and then belongs to the year in which it ends."""

    start: Annotated[str, AfterValidator(_day_of_year)] = Field(description="Its first day, as `11-01`.")
    end: Annotated[str, AfterValidator(_day_of_year)] = Field(description="Its last day, as `02-29`.")


class Search(Model):
    """Scenes from a STAC API or a static catalogue, over the units and the window."""

    stac: Annotated[str, StringConstraints(pattern=r"^https?://\S+$")] = Field(
        description="The address of the API or catalogue."
    )
    collection: Name | None = Field(None, description="The collection to search; by default the `sensor`.")
    max_cloud: Number | None = Field(
        None, ge=0, le=100, description="Leave out scenes with a greater percentage of cloud."
    )


class Footprint(Table):
    """Ground that is left out of every scene, such as the treatment's own."""

    table: FileSource = Field(description="A vector layer of points, lines or polygons.")
    buffer: Distance | None = Field(None, description="Also leave out the ground within this distance.")


def _known_sensor(name: str) -> str:
    if sensor := find_sensor(name):
        return sensor.name
    hint = did_you_mean(name, sensors()) or f"The sensors are: {', '.join(sensors())}."
    raise ValueError(f"`{name}` is not a known sensor.\n{hint}")


_DATE_PARTS = ("", "month", "day month", "doy", "quarter", "dekad", "pentad", "dekad month", "month pentad")
"""What may go with `{year}`."""


def _date_pattern(pattern: str) -> str:
    parts = sorted(re.findall(r"\{(\w+)\}", pattern))
    if pattern != "none" and not (parts[-1:] == ["year"] and " ".join(parts[:-1]) in _DATE_PARTS):
        raise ValueError(
            f"`{pattern}` is neither `none` nor the form of a date, such as `{{month}}_{{year}}`.\n"
            "It has `{year}`, and may have `{month}`, `{month}` and `{day}`, `{doy}`, `{quarter}`, `{dekad}` or "
            "`{pentad}`."
        )
    return pattern


Composite = Literal[
    "median",
    "mean",
    "variance",
    "min",
    "max",
    "sum",
    "least-cloudy",
    "stack",
    "integral",
    "peak-day",
    "start-of-season",
]
CURVES = ("integral", "peak-day", "start-of-season")
"""Composites that need the day of each date."""


class Imagery(Model):
    """Scenes and their shaping. Without `scenes` it describes imagery that was processed elsewhere."""

    scenes: FileSource | Search | FromArchive | Chips | InMemory | tuple[FileSource, ...] | None = Field(
        None,
        description="A glob or list of rasters, NetCDF or Zarr cubes, or STAC items, a table of `path` and `date`, "
        "a search such as `{stac: URL}`, or an archive such as `{archive: hansen-gfc}`.",
    )
    sensor: Annotated[Name, AfterValidator(_known_sensor)] | None = Field(
        None, description="A preset with band names, scaling, cloud mask and mission dates."
    )
    dates: Annotated[str, AfterValidator(_date_pattern)] | None = Field(
        None,
        description='Where the date is in the paths of rasters, as `"{month}_{year}"`, or `none`. '
        'By default it is read from the series of names. `"{year}"` also makes a cube\'s yearly steps calendar years.',
    )
    bands: Names | None = Field(None, description="A stacked file's bands in order, or the bands to select.")
    classes: Names = Field((), description="Bands of codes, such as land cover, which are never averaged.")
    mask: PixelExpression | None = Field(
        None,
        description="True where a pixel is unusable, over stored values. It replaces the sensor's mask; "
        "`false` masks nothing.",
    )
    footprint: Footprint | None = Field(None, description=Footprint.__doc__)
    scale: Number | None = Field(None, gt=0, description="Multiplies stored values, in place of their own.")
    offset: Number | None = Field(None, description="Added after `scale`, in place of the scenes' own.")
    nodata: Number | Literal["none"] | None = Field(
        None,
        description="The stored value that means no data, in place of the scenes' own; `none` makes every value data.",
    )
    resolution: Distance | None = Field(None, description="The side of a pixel on the ground.")
    patch: PatchSize | None = Field(None, description="The side of the square centred on each unit.")
    window: Literal["period"] | Window | None = Field(None, description="The time that it shows.")
    season: Season | None = Field(None, description="Use only the scenes from this part of each year.")
    composite: Composite = Field("median", description="How the dates in the window combine.")
    slices: Count = Field(1, le=366, description="Cut the window into this many parts, each composited.")
    min_usable: Share = Field(0, description="A unit with a smaller share of usable pixels is not measured.")
    shows: Names = Field((), description="Nodes that are visible in it.")

    _datasets = field_validator("scenes", mode="before")(by_content)

    @field_validator("scenes", mode="before")
    @classmethod
    def _by_its_first_key(cls, scenes: Any) -> Any:
        """Left to the union, a fault in one form would be reported with what each other form lacks."""
        forms: dict[str, type[Model]] = {"archive": FromArchive, "stac": Search, "chips": Chips}
        for key, form in forms.items():
            if isinstance(scenes, dict) and key in scenes:
                return form.model_validate(scenes)
        return scenes

    @model_validator(mode="before")
    @classmethod
    def _sensor_of_an_archive(cls, keys: Any) -> Any:
        return with_archive_sensor(keys)

    @model_validator(mode="before")
    @classmethod
    def _collection_of_an_alias(cls, keys: Any) -> Any:
        """`sensor` keeps only the preset's own name, so a collection that it names goes to the search."""
        if not isinstance(keys, dict) or (alias := str(keys.get("sensor")).casefold()) not in COLLECTIONS:
            return keys
        search = keys.get("scenes")
        search = search.model_dump(exclude_unset=True) if isinstance(search, Search) else search
        if isinstance(search, dict) and "stac" in search and not search.get("collection"):
            return keys | {"scenes": search | {"collection": alias}}
        return keys

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [self.band_name(band) for band in self.bands or ()]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"`bands` names `{twice}` twice")
        fixed = isinstance(self.window, Window) and not (self.window.anchor or self.window_columns)
        if self.slices > 1 and (self.window is None or (fixed and not all(self.span))):
            raise ValueError("`slices` needs a `window` with both ends")
        if self.composite in CURVES and (self.window is None or (fixed and not all(self.span))):
            raise ValueError(f"`composite: {self.composite}` needs a `window` with both ends")
        if self.window_columns and self.season:
            raise ValueError("a window from columns is each row's season, so it takes no `season`")
        if self.slices > 1 and self.composite in ("stack", "least-cloudy", *CURVES):
            raise ValueError(f"`slices` cannot go with `composite: {self.composite}`")
        if self.composite == "stack" and self.window is not None and not fixed:
            raise ValueError("`stack` needs the same dates for every row.\nUse `slices` with this window.")
        return self

    @property
    def preset(self) -> Sensor | None:
        return find_sensor(self.sensor)

    @property
    def named_scenes(self) -> tuple[object, ...]:
        """Each value of `scenes`. The sources in `imagery/sources/listing.py` say what they mean."""
        if self.scenes is None:
            return ()
        return self.scenes if isinstance(self.scenes, tuple) else (self.scenes,)

    @property
    def files(self) -> tuple[FileSource, ...]:
        """The paths, globs, URLs and pinned downloads among them."""
        return tuple(named for named in self.named_scenes if isinstance(named, str | Pinned))

    @property
    def span(self) -> tuple[date | None, date | None]:
        """The first and last day of a window between dates; None for an end that it does not fix."""
        if not isinstance(self.window, Window):
            return None, None
        start, end = self.window.start, self.window.end
        return start.first if isinstance(start, Span) else None, end.last if isinstance(end, Span) else None

    @property
    def window_columns(self) -> tuple[str, ...]:
        return self.window.columns if isinstance(self.window, Window) else ()

    @property
    def prorated(self) -> bool:
        """Whether a total counts a scene that its window cuts, by the share of its days that are inside."""
        return self.composite == "sum" and bool(self.window_columns) and self.slices == 1

    @property
    def effective_resolution(self) -> float | None:
        """Metres, as far as the study says. Scenes that are read give their own where it names none."""
        return self.resolution or (self.preset.resolution if self.preset else None)

    @property
    def effective_mask(self) -> str | None:
        if self.mask is None:
            return self.preset.mask if self.preset else None
        return None if parse_expression(self.mask) == Constant(False) else self.mask

    @property
    def mask_bands(self) -> tuple[str, ...]:
        return self.bands_in(self.effective_mask)

    @property
    def effective_bands(self) -> tuple[str, ...] | None:
        """The bands that an encoder sees; None where only the files can tell."""
        names = self.bands or (self.preset.default_bands if self.preset else None)
        hidden = self.mask_bands
        return names and tuple(name for name in map(self.band_name, names) if name not in hidden)

    def least_covered(self, usual: float) -> float:
        """The share of a unit's ground or days that the scenes must reach: `min_usable`, where that is above zero."""
        return self.min_usable or usual

    def band_name(self, spelling: str) -> str:
        """The sensor's own name for a band, such as `red` for Sentinel-2's `B04`."""
        band = self.preset.band(spelling) if self.sensor and self.preset else None
        return band.name if band else spelling

    def declares_classes(self, band: str) -> bool:
        """Whether the study or its sensor says that a band holds codes."""
        known = self.preset.band(band) if self.preset else None
        return band in map(self.band_name, self.classes) or bool(known and known.classes)

    def bands_in(self, expression: str | None) -> tuple[str, ...]:
        names = variables(parse_expression(expression)) if expression else ()
        return tuple(dict.fromkeys(map(self.band_name, names)))
