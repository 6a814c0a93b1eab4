"""Nodes from vector layers. They need no pixels, so they join the table as it is loaded, with their dates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import shapely

from studyspec.data import displacement
from studyspec.data.aggregate import refuse_codes
from studyspec.data.borders import signed_distances
from studyspec.data.dates import as_dates, settle_centuries
from studyspec.data.distances import distances, in_space, outlines
from studyspec.data.epochs import epochs
from studyspec.data.evaluate import rows_where
from studyspec.data.layers import Layer, looks_swapped, read_layer
from studyspec.data.places import Places
from studyspec.data.proximity import containing, count_points, may_be_nearer, pairs_within
from studyspec.data.sample import Sample
from studyspec.data.shapes import WGS84, buffer_on_ground, ground_lengths, project_shapes, with_turns
from studyspec.data.sites import Sites, find_sites
from studyspec.data.timing import Dates, dates_in
from studyspec.data.values import column, is_number, name_rows, numbers
from studyspec.errors import invalid_data, invalid_study, located
from studyspec.findings import KeyPath
from studyspec.spec.expression import parse_expression
from studyspec.spec.imagery import Season
from studyspec.spec.plan import Plan
from studyspec.spec.quantities import Span
from studyspec.spec.syntax import variables
from studyspec.spec.vector import Vector


@dataclass(frozen=True)
class _Shapes:
    """The part of a layer that counts, in degrees."""

    spec: Vector
    table: pd.DataFrame
    shapes: np.ndarray
    dates: Dates | None
    at: KeyPath
    across: np.ndarray | None = None
    """The shapes on the other side of a border."""


@dataclass(frozen=True)
class _Measured:
    """A layer at some places."""

    among: Callable[[np.ndarray], np.ndarray]
    """Each place's value, given the mask of the shapes that exist. It is asked in the order of time."""
    place: np.ndarray | None = None
    """With ``shape``, the pairs in which a shape reaches a place; None where every shape matters."""
    shape: np.ndarray | None = None


def with_vector_nodes(plan: Plan, sample: Sample, names: list[str], season: Season | None = None) -> Sample:
    """Each place is measured once for each set of shapes that some period sees, however many rows it has.

    ``season`` replaces that of the nodes.
    """
    columns: dict[str, Any] = {}
    inputs, swapped, sites = [], set(sample.swapped_layers), find_sites(sample)
    for name in names:
        spec = plan.nodes[name].vector
        assert spec is not None
        spec = spec.model_copy(update={"season": season or spec.season})
        whole = spec.adds_up and not spec.true_places and sites.places.polygons is not None
        layer, source = _shapes(plan, spec, plan.node_at(name, "vector"), whole)
        inputs.append(source.file)
        if looks_swapped(source, sites.places.lonlat):
            swapped.add(name)
        measure = _count_in_polygons if whole and spec.measure != "length" else _MEASURES[spec.measure]
        found = measure(layer, sites.places)
        if spec.true_places:
            at = (*layer.at, "true_places")
            candidates = displacement.candidates(plan, sample, sites, spec.true_places, at)
            if spec.true_places == "anywhere":
                displacement.refuse_sited_shapes(sites.places.lonlat, layer.shapes, candidates, at)
            found = _expected(layer, found, candidates, at)
            inputs += filter(None, [candidates.file])
        _require_dates(layer, found.shape)
        existing, epoch = epochs(plan.study.data, sample, spec, layer.dates, layer.table.index, layer.at)
        # A last place stands for the rows that have none.
        by_site = np.stack([np.insert(own, len(own), np.nan, axis=0) for own in map(found.among, existing)])
        if spec.measure == "attribute":
            chosen = np.nan_to_num(by_site, nan=-1).astype(np.int32)[epoch, sites.of_row]
            columns[name] = _attributes(layer).take(chosen)
        elif spec.measure == "signed-distance":
            for index, own in enumerate((name, *spec.border_columns(name))):
                columns[own] = by_site[epoch, sites.of_row, index]
        else:
            columns[name] = by_site[epoch, sites.of_row]
        if start_column := spec.start_column(name):
            columns[start_column] = _starts(layer, found, sites)
    added = pd.DataFrame(columns, sample.table.index, copy=False)
    return replace(
        sample,
        table=sample.table.assign(**added),
        inputs=(*sample.inputs, *dict.fromkeys(inputs)),
        swapped_layers=tuple(sorted(swapped)),
    )


def _shapes(plan: Plan, spec: Vector, at: KeyPath, whole: bool) -> tuple[_Shapes, Layer]:
    """``whole`` says that the units are taken as polygons, which a point can be inside."""
    conditions = map(parse_expression, filter(None, [spec.where, spec.across]))
    wanted = [*filter(None, [spec.date, spec.column]), *variables(*conditions)]
    layer = read_layer(spec, plan.study.folder, at, wanted)
    table, shapes, across = layer.table, layer.shapes, None
    if spec.where:
        if not (kept := rows_where(spec.where, table, (*at, "where"))).any():
            raise invalid_data(f"no shape has `{spec.where}`", at=(*at, "where"))
        if spec.across:
            polygons = shapely.get_dimensions(shapes) == 2
            across = shapes[rows_where(spec.across, table, (*at, "across")) & polygons & ~kept]
            if not len(across):
                raise invalid_data(f"no other polygon has `{spec.across}`", at=(*at, "across"))
        table, shapes = table[kept], shapes[kept]
    if spec.measure == "length":
        if (others := shapely.get_dimensions(shapes) != 1).any():
            message = (
                f"`measure: length` is of lines, and the layer has none in {name_rows(table.index, others)}"
            )
            raise invalid_data(message, "Leave its points and polygons out with `where`.", at)
        if not (spec.buffer or whole):
            hint = "Add `buffer: 5 km` for the length within that distance."
            raise invalid_study("a unit that is a point holds no length of line", hint, at)
    if (
        spec.measure != "distance"
        and not (spec.buffer or whole)
        and (shapely.get_dimensions(shapes) < 2).any()
    ):
        hint = "Add `buffer: 2 km` for the units within a distance, or write `measure: distance`."
        raise invalid_study("nothing is inside a point or a line", hint, at)
    if spec.buffer and spec.measure in ("share", "signed-distance"):
        shapes = buffer_on_ground(shapes, spec.buffer)
    dates = None
    if spec.date:
        # `where` may have left out the cells that kept the column as text.
        written = settle_centuries(column(table, spec.date, (*at, "date")), spec, "the layer", at)
        dates = dates_in(as_dates(written, spec.dates), (*at, "date"))
    return _Shapes(spec, table, shapes, dates, at, across), layer


def _inside(layer: _Shapes, places: Places) -> _Measured:
    """Shapes of one date are searched together, under the number of the first. An undated one stands alone."""
    group = np.zeros(len(layer.shapes), int)
    if dates := layer.dates:
        days = dates.first.astype(np.int64) + 1j * dates.last.astype(np.int64)
        _, first, number = np.unique(days, return_index=True, return_inverse=True)
        group = np.where(np.isnat(dates.first), np.arange(len(days)), first[number])
    place, shape, _ = pairs_within(places.lonlat, layer.shapes, group, layer.spec.buffer or 0)
    return _Measured(lambda exists: (np.bincount(place, exists[shape], len(places)) > 0) * 1.0, place, shape)


def _count(layer: _Shapes, places: Places) -> _Measured:
    radius, shapes = layer.spec.buffer or 0, layer.shapes
    points = (shapely.get_type_id(shapes) == shapely.GeometryType.POINT).all()
    if points and not (layer.dates or layer.spec.column):
        return _Measured(lambda _: count_points(places.lonlat, shapely.get_coordinates(shapes), radius) * 1.0)
    place, shape, _ = pairs_within(places.lonlat, shapes, np.arange(len(shapes)), radius)
    return _added_up(layer, place, shape, len(places))


def _count_in_polygons(layer: _Shapes, places: Places) -> _Measured:
    """A line or a polygon that only touches a unit, as a neighbour does, is not in it."""
    assert places.polygons is not None
    units, count = project_shapes(places.polygons, places.crs, WGS84), len(layer.shapes)
    if layer.spec.buffer:
        units = buffer_on_ground(units, layer.spec.buffer)
    turned = with_turns(units, 360)
    copy, shape = shapely.STRtree(layer.shapes).query(turned, "intersects")
    beside = shapely.get_dimensions(layer.shapes)[shape] > 0
    beside[beside] = shapely.touches(turned[copy[beside]], layer.shapes[shape[beside]])
    unit, shape = np.divmod(pd.unique((copy % len(units) * count + shape)[~beside]), count)
    return _added_up(layer, unit, shape, len(units))


def _length(layer: _Shapes, places: Places) -> _Measured:
    """A line along a unit's border counts half, so that adjoining units add up to the whole."""
    if places.polygons is None:
        units = shapely.points(places.lonlat)
    else:
        units = project_shapes(places.polygons, places.crs, WGS84)
    if layer.spec.buffer:
        units = buffer_on_ground(units, layer.spec.buffer)
    lines = with_turns(layer.shapes, 360)
    place, copy = shapely.STRtree(lines).query(units, "intersects")
    inside = _overlaps(lines[copy], units[place])
    metres, cut = ground_lengths(inside), ~shapely.contains_properly(units[place], inside)
    metres[cut] -= ground_lengths(shapely.intersection(inside[cut], shapely.boundary(units)[place[cut]])) / 2
    order = np.argsort(metres)  # so that no rounding depends on the order of the layer's rows
    order = order[metres[order] > 0]
    place, shape, metres = place[order], copy[order] % len(layer.shapes), metres[order]
    return _Measured(
        lambda exists: np.bincount(place, metres * exists[shape], len(units)) * 1.0, place, shape
    )


def _added_up(layer: _Shapes, place: np.ndarray, shape: np.ndarray, size: int) -> _Measured:
    """The number of the shapes that reach each of ``size`` places, or the sum of their `column`."""
    if not (name := layer.spec.column):
        return _Measured(lambda exists: np.bincount(place, exists[shape], size) * 1.0, place, shape)
    at = (*layer.at, "column")
    values = column(layer.table, name, at)
    amounts = numbers(values, at)[shape]
    refuse_codes(values, layer.spec, "the layer", at)
    order = np.argsort(amounts)  # so that no rounding depends on the order of the layer's rows
    order = order[amounts[order] != 0]
    place, shape, amounts = place[order], shape[order], amounts[order]

    def among(exists: np.ndarray) -> np.ndarray:
        live = exists[shape]
        if len(blank := shape[live & ~np.isfinite(amounts)]):
            rows = name_rows(values.index, np.isin(np.arange(len(values)), blank))
            raise invalid_data(
                f"`{name}` has no number in {rows} of the layer",
                "An unknown amount is not the same as zero.\n"
                f'Fill it in, or leave those shapes out with `where: "!missing({name})"`.',
                at,
            )
        return np.bincount(place[live], amounts[live], size) * 1.0

    return _Measured(among, place, shape)


def _chosen(layer: _Shapes, places: Places) -> _Measured:
    """The number of each place's shape: the nearest, then the earliest, the smallest, and that of the lowest value."""
    count = len(layer.shapes)
    place, shape, metres = pairs_within(places.lonlat, layer.shapes, np.arange(count), layer.spec.buffer or 0)
    keys = [pd.factorize(_attributes(layer), sort=True)[0], shapely.area(layer.shapes)]
    keys += [layer.dates.first] if layer.dates else []
    order = np.lexsort((*(key[shape] for key in keys), metres, place))
    place, shape = place[order], shape[order]

    def among(exists: np.ndarray) -> np.ndarray:
        chosen, live = np.full(len(places), float(count)), exists[shape]
        reached, first = np.unique(place[live], return_index=True)
        chosen[reached] = shape[live][first]
        return chosen

    return _Measured(among, place, shape)


def _attributes(layer: _Shapes) -> Any:
    """Each shape's value; then that of a place outside them all, and that of a row with no place."""
    name, outside, at = str(layer.spec.column), layer.spec.outside, (*layer.at, "column")
    values = column(layer.table, name, at)
    if is_number(values) and not isinstance(outside, str):
        return np.append(numbers(values, at), [np.nan if outside is None else outside, np.nan])
    if values.dtype.kind == "M" and outside is None:
        return pd.array([*values, None, None], values.dtype)
    every = [*values, outside, None]
    return pd.Categorical([None if pd.isna(value) else str(value) for value in every])


def _distance(layer: _Shapes, places: Places) -> _Measured:
    edges, (place, shape) = outlines(layer.shapes), containing(places.lonlat, layer.shapes)
    points = in_space(places.lonlat)
    metres, counted = np.full(len(places), np.nan), np.zeros(len(layer.shapes), bool)

    def among(exists: np.ndarray) -> np.ndarray:
        """Shapes only ever appear, so each is searched once."""
        metres[place[exists[shape]]] = 0
        outside, new = metres != 0, edges.of(exists & ~counted)
        if counted.any():
            outside &= may_be_nearer(points, new, metres)
        metres[outside] = np.fmin(metres[outside], distances(places.lonlat[outside], new))
        counted[exists] = True
        return metres.copy()

    return _Measured(among)


def _to_border(layer: _Shapes, places: Places) -> _Measured:
    """(n, 4) the signed distance, and its `border_columns`."""
    nothing = np.full((len(places), 4), np.nan)

    def among(exists: np.ndarray) -> np.ndarray:
        with located((*layer.at, "across")):
            return signed_distances(places, layer.shapes[exists], layer.across) if exists.any() else nothing

    return _Measured(among)


def _share(layer: _Shapes, places: Places) -> _Measured:
    if places.polygons is None:
        raise invalid_study("`measure: share` needs units that are polygons", at=(*layer.at, "measure"))
    units, copies = project_shapes(places.polygons, places.crs, WGS84), with_turns(layer.shapes, 360)
    copy, unit = shapely.STRtree(units).query(copies, "intersects")
    overlaps = _overlaps(units[unit], copies[copy])
    unit, copy, overlaps = (part[shapely.area(overlaps) > 0] for part in (unit, copy, overlaps))
    shape, shares, counted = copy % len(layer.shapes), np.zeros(len(units)), np.zeros(len(unit), bool)

    def among(exists: np.ndarray) -> np.ndarray:
        """Only the units that a new shape reaches are measured again."""
        changed = np.unique(unit[exists[shape] & ~counted])
        counted[:] = exists[shape]
        live = counted & np.isin(unit, changed)
        shares[changed] = _shares(units[changed], np.searchsorted(changed, unit[live]), overlaps[live])
        return shares.copy()

    return _Measured(among, unit, shape)


_MEASURES = {
    "inside": _inside,
    "count": _count,
    "sum": _count,
    "length": _length,
    "attribute": _chosen,
    "distance": _distance,
    "signed-distance": _to_border,
    "share": _share,
}


def _expected(
    layer: _Shapes, published: _Measured, candidates: displacement.Candidates, at: KeyPath
) -> _Measured:
    """The mean over the places where each unit may truly be."""
    found = _MEASURES[layer.spec.measure](layer, Places(candidates.lonlat, candidates.lonlat, WGS84))

    def among(exists: np.ndarray) -> np.ndarray:
        values = found.among(exists)
        if layer.spec.true_places == "anywhere":
            displacement.refuse_crowding(published.among(exists), values, candidates, "the node's mean", at)
        return candidates.expected(values)

    if found.place is None:
        return _Measured(among)
    pairs = pd.DataFrame({"point": found.place, "shape": found.shape})
    pairs = pairs.merge(pd.DataFrame({"point": candidates.point, "site": candidates.site}))
    return _Measured(among, pairs["site"].to_numpy(), pairs["shape"].to_numpy())


def _require_dates(layer: _Shapes, reaching: np.ndarray | None) -> None:
    if layer.dates is None:
        return
    unknown = np.isnat(layer.dates.first)
    if reaching is not None:
        unknown &= np.isin(np.arange(len(unknown)), reaching)
    if unknown.any():
        raise invalid_data(
            f"`{layer.spec.date}` has no date in {name_rows(layer.table.index, unknown)} of the layer",
            "An unknown date is not the same as never.\nFill it in, or leave the shape out with `where`.",
            (*layer.at, "date"),
        )


def _starts(layer: _Shapes, found: _Measured, sites: Sites) -> pd.Categorical:
    """For each row, as text, the date of the first shape that reaches its unit."""
    dates, place, shape = layer.dates, found.place, found.shape
    assert dates is not None and place is not None and shape is not None
    days = zip(dates.first.tolist(), dates.last.tolist(), strict=True)
    spans = pd.Categorical([*(first and str(Span(first, last)) for first, last in days), None])
    order = np.lexsort((dates.last[shape], dates.first[shape]))[::-1]  # the earliest is written last
    earliest = np.full(len(sites.places) + 1, -1)
    earliest[place[order]] = shape[order]
    return spans.take(earliest).take(sites.of_row)


def _overlaps(units: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Of each pair. Only a unit on a shape's edge needs cutting, which is slow."""
    shapely.prepare(shapes)
    cut, overlaps = ~shapely.contains_properly(shapes, units), units.copy()
    overlaps[cut] = shapely.intersection(units[cut], shapes[cut])
    return overlaps


def _shares(units: np.ndarray, unit: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    """Ground where shapes overlap counts once."""
    covered = np.full(len(units), shapely.Polygon())
    covered[unit] = overlaps
    several = np.flatnonzero(np.bincount(unit)[unit] > 1)
    for number, pairs in pd.Series(several).groupby(unit[several]).indices.items():
        covered[number] = shapely.union_all(overlaps[several[pairs]])
    areas = [
        shapely.area(
            shapely.transform(shapes, lambda xy: np.column_stack([xy[:, 0], np.sin(np.radians(xy[:, 1]))]))
        )
        for shapes in (covered, units)
    ]
    return (areas[0] / areas[1]).round(9).clip(max=1)
