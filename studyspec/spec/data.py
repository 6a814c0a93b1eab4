"""The `data` section: tables, where they come from, and how they combine."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError, model_validator

from studyspec.spec.aggregate import Aggregate
from studyspec.spec.base import Codes, Count, Model, Name, Names, Number
from studyspec.spec.expression import Expression
from studyspec.spec.quantities import Date, Distance
from studyspec.spec.reshape import Reshape, WideColumns, spelled_out


class Pinned(Model):
    """A file named by its content. It is looked for under $STUDYSPEC_DATA before it is downloaded."""

    url: Annotated[str, StringConstraints(pattern=r"^https?://\S+$")] | None = Field(
        None, description="Where to download it. Without one it must be under $STUDYSPEC_DATA."
    )
    name: Name | None = Field(None, description="Its file name, which gives its format, where no `url` does.")
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)] = Field(
        description="The SHA-256 of its bytes."
    )
    sidecars: tuple["Pinned", ...] = Field(
        (),
        description="Files that must lie beside it, such as a Shapefile's `.dbf` or a raster's `.aux.xml`.",
    )


FileSource = Name | Pinned
"""A path relative to the study file, or a pinned download."""


class Split(Model):
    """Cut one text column into several."""

    at: Name = Field(description="The separator, such as `_`.")
    into: Names = Field(description="The names of the new columns.")


EVERY_COLUMN = "*"
ROW_NUMBER = "row_number"
"""The unit of a table whose rows `years` or `reshape` repeats, unless the study names another."""


class Table(Model):
    """A table and how to read it."""

    table: FileSource | None = Field(
        None,
        description="CSV, Excel, Parquet, Feather, Stata, SPSS, R's `.rds`, or a vector layer: "
        "a path relative to the study file, or `{url, sha256}`.",
    )
    sheet: Name | None = Field(
        None, description="The Excel sheet, the layer, or the file in a `.zip`, where there are several."
    )
    header: Count | None = Field(
        None, description="The line that holds the column names, if it is not found."
    )
    separator: Name | None = Field(None, description="The column separator, if it is not found.")
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, where the file is ambiguous."
    )
    dates: Literal["day-first", "month-first"] | None = Field(None, description="How to read `01/02/2024`.")
    latest_year: Count | None = Field(
        None,
        ge=1100,
        le=2999,
        description="The latest that a date's year of two digits may be: with 2025, `25/04/62` is in 1962. "
        "Without it, 69 to 29 are 1969 to 2029, and the others an error.",
    )
    encoding: Name = Field("utf-8", description="The encoding of a text file, such as `cp1252` or `utf-16`.")
    missing: Codes | dict[Name, Codes] = Field(
        (), description="Codes for a missing value: `[-999]` in every column, or `{treated: [9]}` in one."
    )
    not_missing: Codes | dict[Name, Codes] = Field(
        (), description="Real values that look like such codes, written in the same way."
    )
    letter_case: Literal["ignored", "matters"] | None = Field(
        None, description="Whether `Af` and `AF` are one label or two, where that is not clear."
    )
    rename: dict[Name, Name] = Field({}, description="New names for columns, as `old: new`.")
    reshape: WideColumns = Field(
        None,
        description="Columns such as `yield_2010` and `yield_2011` as one, with a row for each period: "
        '`{yield: "yield_{year}"}`. It follows `rename`.',
    )
    split: dict[Name, Split] = Field({}, description="Text columns to cut into several, after `reshape`.")

    def by_column(self, key: Literal["missing", "not_missing"]) -> dict[str, tuple[str, ...]]:
        given = getattr(self, key)
        return given if isinstance(given, dict) else {EVERY_COLUMN: given}

    def codes(self, key: Literal["missing", "not_missing"], column: str) -> tuple[str, ...]:
        """Those that hold for a column, under its name in the file or its new one, in any letter case."""
        names = {column.casefold()}
        for pair in self.rename.items():
            if column.casefold() in (both := {name.casefold() for name in pair}):
                names |= both
        if self.reshape:
            names |= {new.casefold() for new in self.reshape.fits(self.rename.get(column, column))}
        lists = (
            codes for name, codes in self.by_column(key).items() if name.casefold() in {EVERY_COLUMN, *names}
        )
        return tuple(code for codes in lists for code in codes)


class Join(Table):
    """A table whose columns are added to the rows that it matches. No row is added or lost."""

    table: FileSource = Field(description="A path relative to the study file, or `{url, sha256}`.")
    by: Names = Field(
        description="The key columns, which identify at most one row of this table, unless it has `aggregate`."
    )
    columns: Names | None = Field(None, description="The columns to take; all of them by default.")
    where: Expression | None = Field(
        None, description="The rows of this table to take, by its own columns, such as one indicator's."
    )
    prefix: str = Field("", description="Put before the name of each column taken.")
    aggregate: dict[Name, Aggregate] = Field(
        {},
        description="New columns from all the rows that share a key, in place of `columns`: "
        "`name: count()`, or `count`, `sum`, `mean`, `min` or `max` of a column.",
    )

    @model_validator(mode="after")
    def _columns_or_aggregate(self) -> Self:
        if self.columns and self.aggregate:
            raise ValueError("give `columns` or `aggregate`, not both")
        return self

    def is_awaited(self, folder: Path) -> bool:
        """Whether it names a local file that does not exist yet."""
        return isinstance(self.table, str) and not (folder / self.table).expanduser().exists()

    def under(self, data: Table) -> Self:
        """With the codes of the study's own table, which hold for every joined one."""
        changes: dict[str, Any] = {"letter_case": self.letter_case or data.letter_case}
        for key in ("missing", "not_missing"):
            changes[key] = merged = dict(self.by_column(key))
            for name, codes in data.by_column(key).items():
                if name == EVERY_COLUMN or name.startswith(self.prefix):
                    own = name.removeprefix(self.prefix)
                    merged[own] = (*merged.get(own, ()), *codes)
        return self.model_copy(update=changes)


def _epsg_code(value: object) -> object:
    return f"EPSG:{value}" if isinstance(value, int) else value


Crs = Annotated[Name, BeforeValidator(_epsg_code, json_schema_input_type=Name | int)]

DHS_RURAL = {5000.0: 0.99, 10_000.0: 0.01}
"""The greatest displacements in metres, each with its share of clusters."""
DHS_URBAN = 2000.0


def displacement_radii(displacement: str | float, urban: bool) -> dict[float, float]:
    """The greatest distances in metres, each with the share of units that it holds for."""
    if displacement != "dhs":
        return {float(displacement): 1.0}
    return {DHS_URBAN: 1.0} if urban else DHS_RURAL


class Location(Model):
    """The coordinates of each row. A table with geometry needs neither `x` nor `y`."""

    x: Name | None = Field(None, description="The column of longitudes or eastings.")
    y: Name | None = Field(None, description="The column of latitudes or northings.")
    crs: Crs | None = Field(
        None, description="Such as `EPSG:32636`. By default the geometry's own, or EPSG:4326."
    )
    geometry: Literal["ignored"] | None = Field(
        None,
        description="`ignored` measures at `x` and `y` in a table that also has polygons or multipoints.",
    )
    displacement: Literal["dhs"] | Distance | None = Field(
        None, description="How far a published location may be from the true one: a distance, or `dhs`."
    )
    urban: Expression | None = Field(
        None, description="The rows that `dhs` moves by up to 2 km, not 5: a condition, or `false`."
    )


def _require_in_order(years: tuple[int, int] | None) -> None:
    if years and not years[0] <= years[1] <= 9999:
        raise ValueError("`years` is the first year and then the last")


class Grid(Model):
    """Square cells of equal area as the units, in place of a table. Their columns are `cell`, `lon` and `lat`."""

    area: FileSource | tuple[Number, Number, Number, Number] = Field(
        description="A layer of polygons, whose columns the cells take; or `[west, south, east, north]` in degrees."
    )
    cell: Distance = Field(description="The side of a cell.")
    years: tuple[Count, Count] | None = Field(
        None, description="`[first, last]`: a panel, with a row for each cell and `year`."
    )
    sample: Count | None = Field(
        None, description="Keep only this many cells, drawn at random from the study's seed."
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        _require_in_order(self.years)
        if isinstance(self.area, tuple):
            west, south, east, north = self.area
            if not (
                -90 <= south < north <= 90
                and max(abs(west), abs(east)) <= 180
                and 0 < (east - west) % 360 < 180
            ):
                raise ValueError("`area` is [west, south, east, north] in degrees, less than 180° wide")
        return self


class Data(Table):
    """The rows of the study. The order of work is: join, derive, measure, where."""

    grid: Grid | None = Field(None, description=Grid.__doc__)
    unit: Name | None = Field(
        None, description="The column that names each unit. Without it, rows are the units."
    )
    time: Name | None = Field(None, description="The period column of a panel or of repeated cross-sections.")
    period: Literal["year", "quarter", "month", "day", "wave"] | None = Field(
        None,
        description="The length of one period of `time`, where its values do not show it. "
        "`wave` counts the table's own periods, however far apart they are.",
    )
    dated_by: Literal["first-day", "last-day"] | None = Field(
        None,
        description="Which day of its period each date of `time` is, as for weeks, or years from July to June. "
        "A period lasts the step between the dates.",
    )
    location: Location | None = Field(None, description="Where each row is.")
    years: tuple[Count, Count] | None = Field(
        None,
        description="`[first, last]`: repeat each row of `table` for every `year`, to measure it in each.",
    )
    months: tuple[Date, Date] | None = Field(
        None,
        description="`[2015-01, 2022-12]`: repeat each row for every `month`, which also has its `year`.",
    )
    unit_area: Name | None = Field(
        None, description="The name of a new column: each polygon's own area, in hectares on the ellipsoid."
    )
    join: tuple[Join, ...] = Field((), description="Further tables, joined in order.")
    derive: dict[Name, Expression] = Field(
        {}, description="New columns, as `name: expression`. May use measured nodes."
    )
    where: Expression | None = Field(
        None, description="The rows that every analysis keeps. May use measured nodes."
    )

    @model_validator(mode="after")
    def _period_of_a_time(self) -> Self:
        if self.period and not self.time:
            raise ValueError("`period` is the length of a period of `time`.\nName that column as `time`.")
        if self.dated_by and not self.time:
            raise ValueError("`dated_by` says what the dates of `time` are.\nName that column as `time`.")
        if self.dated_by and self.period not in (None, "wave"):
            raise ValueError(
                f"`period: {self.period}` is the calendar's, whichever of its days names it.\n"
                "Remove `period`, or else `dated_by`."
            )
        return self

    @model_validator(mode="after")
    def _years_of_a_table(self) -> Self:
        if self.months and (self.years or self.grid):
            raise ValueError("`months` repeats the rows of a `table`, in place of `years`")
        if self.months and self.months[0].first > self.months[1].last:
            raise ValueError("`months` is the first month and then the last")
        if self.years and self.grid:
            raise ValueError("a grid has its own `years`.\nWrite them inside `grid`.")
        _require_in_order(self.years)
        return self

    @model_validator(mode="before")
    @classmethod
    def _columns_of_repeated_rows(cls, keys: Any) -> Any:
        repeated = (
            isinstance(keys, dict) and (keys.get("years") or keys.get("months")) and not keys.get("grid")
        )
        if not repeated:
            return keys
        return {"unit": ROW_NUMBER, "time": "month" if keys.get("months") else "year", **keys}

    @model_validator(mode="before")
    @classmethod
    def _columns_of_a_wide_table(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or not keys.get("reshape") or keys.get("years") or keys.get("months"):
            return keys
        with suppress(ValidationError):  # the key itself reports it
            reshape = Reshape.model_validate(spelled_out(keys["reshape"]))
            if reshape.is_over_time:
                return {"unit": ROW_NUMBER, "time": reshape.index, **keys}
        return keys

    @model_validator(mode="before")
    @classmethod
    def _columns_of_a_grid(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or not (grid := keys.get("grid")):
            return keys
        if keys.get("table"):
            raise ValueError("give `table` or `grid`, not both.\nTo add a table to the cells, use `join`.")
        if keys.get("reshape"):
            raise ValueError("a grid has no table to `reshape`.\nWrite it in the `join` of the wide table.")
        years = grid.get("years") if isinstance(grid, dict) else getattr(grid, "years", None)
        return {"unit": "cell", **({"time": "year"} if years else {}), **keys}
