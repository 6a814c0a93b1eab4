"""A node that is read off a vector layer: whether a unit is inside it, or how far from it."""

from typing import Literal, Self

from pydantic import Field, StrictStr, model_validator

from studyspec.spec.base import Model, Name, Number
from studyspec.spec.data import Crs, FileSource, Table
from studyspec.spec.expression import Expression
from studyspec.spec.imagery import Season
from studyspec.spec.quantities import Distance


class Coordinates(Model):
    """The columns that make each row of a plain table a point."""

    x: Name = Field(description="The column of longitudes or eastings.")
    y: Name = Field(description="The column of latitudes or northings.")
    crs: Crs = Field("EPSG:4326", description="Such as `EPSG:32636`.")


class LayerTable(Table):
    """A table of shapes."""

    location: Coordinates | None = Field(None, description="The coordinates of a table that has no geometry.")


class Settlements(LayerTable):
    """Every place that the survey could have sampled, treated or not."""

    table: FileSource = Field(description="A vector layer of points, or of polygons that each stand for one.")
    weight: Name | None = Field(
        None, description="Its column in proportion to the chance of being sampled, such as population."
    )


class Vector(LayerTable):
    """Points, lines or polygons, such as roads or protected areas."""

    table: FileSource = Field(
        description="A GeoPackage, GeoJSON or Shapefile; or any table, with `location`."
    )
    measure: Literal[
        "inside", "distance", "signed-distance", "share", "count", "sum", "length", "attribute"
    ] = Field(
        "inside",
        description="1 if the unit's point is in a shape and 0 if not; metres from that point to the nearest "
        "shape; metres to the border of the area that the shapes cover, positive inside; the share of a "
        "polygon's area that shapes cover; the number of shapes that reach the unit; the sum of their `column`; "
        "the metres of line in the unit or within `buffer` of it; or the `column` of its shape.",
    )
    buffer: Distance | None = Field(None, description="Grow each shape by this distance on the ground.")
    column: Name | None = Field(
        None, description="The layer's column that `measure: sum` or `attribute` takes."
    )
    outside: StrictStr | Number | None = Field(
        None, description="The attribute of a unit that no shape reaches; by default it is missing."
    )
    true_places: Literal["anywhere"] | Settlements | None = Field(
        None,
        description="Where displaced units may truly be. The node is then its mean over those places: "
        "for `inside`, the chance of being inside.",
    )
    date: Name | None = Field(
        None, description="The layer's column of dates or years. In a panel, a shape counts from its date on."
    )
    counting: Literal["in-period", "to-date"] | None = Field(
        None,
        description="What a dated `count`, `sum` or `length` is in a panel: the events of the row's own period, "
        "such as fires; or all that exist by its end, such as mines.",
    )
    season: Season | None = Field(
        None, description="In a yearly panel, a row's period is the season that ends in its year."
    )
    where: Expression | None = Field(None, description="The shapes that count, by the layer's own columns.")
    across: Expression | None = Field(
        None,
        description="For a `signed-distance`, the layer's shapes on the other side. Only the border that they share "
        "with those of `where` counts, and a unit in neither has no value.",
    )

    @model_validator(mode="after")
    def _keys_fit_the_measure(self) -> Self:
        if self.buffer and self.measure == "distance":
            raise ValueError("`buffer` goes with every `measure` but `distance`")
        if (self.measure in ("attribute", "sum")) != (self.column is not None):
            raise ValueError("`column` and `measure: attribute` or `sum` go together")
        if self.across and not (self.measure == "signed-distance" and self.where and not self.date):
            raise ValueError("`across` goes with `measure: signed-distance` and `where`, and without `date`")
        if self.outside is not None and self.measure != "attribute":
            raise ValueError("`outside` goes with `measure: attribute`")
        if self.true_places and self.measure not in ("inside", "count", "sum", "distance"):
            raise ValueError("`true_places` goes with `measure: inside`, `count`, `sum` or `distance`")
        if self.counting and not (self.adds_up and self.date):
            raise ValueError("`counting` goes with `date`, and `measure: count`, `sum` or `length`")
        if self.season and not self.date:
            raise ValueError("`season` goes with `date`")
        return self

    @property
    def adds_up(self) -> bool:
        """Whether every shape that reaches a unit adds to its value."""
        return self.measure in ("count", "sum", "length")

    def start_column(self, node: str) -> str | None:
        """The column that is added for each unit's first date, where there is one."""
        lasting = self.date and self.counting != "in-period"
        return f"{node}_when" if lasting and (self.adds_up or self.measure in ("inside", "share")) else None

    def border_columns(self, node: str) -> tuple[str, ...]:
        """Those added for a signed distance: the border's nearest point, and the share of a polygon that is inside."""
        return (f"{node}_lon", f"{node}_lat", f"{node}_share") if self.measure == "signed-distance" else ()
