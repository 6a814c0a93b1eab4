"""NetCDF files, Zarr stores and xarray's datasets. Their variables are the bands, and each time step is a scene."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from studyspec.data.sample import InputFile
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.imagery.cache import digest, file_hash
from studyspec.imagery.sources.band_files import spellings
from studyspec.imagery.sources.cube_files import Cube, CubeReader, Layer, store_files
from studyspec.imagery.sources.cube_grids import grid_of, map_dims
from studyspec.imagery.sources.cube_times import Time, days_shown, read_times, time_coordinate
from studyspec.imagery.sources.files import FoundFile, spans_of_files
from studyspec.imagery.sources.interface import Asset, ListedScene, Listing, RasterHeader, SceneQuery, Step
from studyspec.imagery.sources.remote import is_remote
from studyspec.imagery.sources.units import declared_unit
from studyspec.spec.datasets import InMemory
from studyspec.spec.quantities import Span

SUFFIXES = (".nc", ".nc4", ".netcdf", ".cdf", ".zarr")


@dataclass(frozen=True)
class _Band:
    name: str
    raster: RasterHeader
    times: list[Time] | None
    file: FoundFile | None

    @property
    def ground(self) -> tuple[Any, ...]:
        return self.raster.crs, self.raster.transform, self.raster.shape

    def asset(self, step: int = 0) -> Asset:
        return Asset(self.raster.location, self.raster.name, self.raster.reader, step)


class Cubes:
    def claims(self, named: object) -> bool:
        return isinstance(named, InMemory) or (isinstance(named, FoundFile) and named.suffix in SUFFIXES)

    def list_scenes(self, claimed: Sequence[FoundFile | InMemory], query: SceneQuery) -> Listing:
        reader, bands, inputs = CubeReader(), list[_Band](), list[InputFile]()
        for named in claimed:
            cube, files = _cube(named, query.at)
            inputs += files
            with cube.reading(query.at), closing(cube.open(query.at)) as dataset:
                file = named if isinstance(named, FoundFile) else None
                bands += (own := _bands(cube, dataset, file, reader, query.at))
                if query.entry.composite == "sum":
                    _refuse_running_totals(dataset, own, query)
        reader.headers.update((band.raster.location, band.raster) for band in bands)
        return Listing(_scenes(bands, query), inputs)


def _cube(named: FoundFile | InMemory, at: KeyPath) -> tuple[Cube, list[InputFile]]:
    """With the files of a store, each of which the results record."""
    if isinstance(named, InMemory):
        if named.held is None:
            hint = (
                "The study was written in Python. Give it the `xarray.Dataset` again, or save that to a file."
            )
            raise invalid_data(f"the dataset {named.dataset[:12]} is not in memory", hint, at)
        return Cube(f"dataset {named.dataset[:12]}", dataset=named.held, sha256=named.dataset), []
    if is_remote(named.location):
        hint = "Download it, or pin it: write `{url: ..., sha256: ...}`."
        raise invalid_data(f"`{named.name}` is a cube, which is read from disk only", hint, at)
    if not (path := Path(named.location)).is_dir():
        return Cube(named.name, path), []
    hashes = {file.relative_to(path).as_posix(): file_hash(file) for file in store_files(path)}
    inputs = [InputFile(f"{named.name.rstrip('/')}/{name}", own) for name, own in hashes.items()]
    return Cube(named.name, path, sha256=digest(hashes)), inputs


def _bands(cube: Cube, dataset: Any, file: FoundFile | None, reader: CubeReader, at: KeyPath) -> list[_Band]:
    bands, grids, times = [], {}, {}
    for name, variable in dataset.data_vars.items():
        if (
            variable.dtype.kind not in "biuf"
            or not variable.size
            or not (dims := map_dims(dataset, variable))
        ):
            continue
        if dims not in grids:
            grids[dims] = grid_of(dataset, variable, dims, cube.name, at)
        if (key := time_coordinate(dataset, variable)) and key not in times:
            times[key] = read_times(dataset, key, cube.name, at)
        grid, time = grids[dims], dataset[key].dims[0] if key and dataset[key].ndim else None
        dtype, fills, valid = _stored(variable)
        scale, offset = variable.attrs.get("scale_factor", 1), variable.attrs.get("add_offset", 0)
        scale, offset, steps = (
            float(np.ravel(scale)[0]),
            float(np.ravel(offset)[0]),
            variable.sizes.get(time, 1),
        )
        unit = declared_unit(variable.attrs, _of_monthly_means(dataset, times[key] if key else []))
        for band, levels in _levels(dataset, str(name), [d for d in variable.dims if d not in (time, *dims)]):
            raster = RasterHeader(
                f"{cube.path or cube.name}#{band}",
                cube.name,
                reader,
                at,
                grid.crs,
                grid.transform,
                grid.shape,
                (256, 256),
                dtype.name,
                (fills[0] if fills else None,) * steps,
                (scale,) * steps,
                (offset,) * steps,
                (None,) * steps,
                local_file=None if cube.sha256 else str(cube.path),
                address=Layer(cube, name, levels, time, grid, fills[1:], valid),
                units=(unit,) * steps,
                packed=dtype.kind in "iu" and (scale, offset) != (1, 0) and bool(fills),
            )
            bands.append(_Band(band.casefold(), raster, times[key] if key else None, file))
    if not bands:
        hint = (
            "A variable needs two dimensions with coordinates, such as `lon` and `lat`. Regrid a curvilinear grid, "
            f"and take variables out of their groups.\nIts dimensions are: {', '.join(map(str, dataset.dims))}."
        )
        raise invalid_data(f"`{cube.name}` has no variable on a map grid", hint, at)
    return bands


def _of_monthly_means(dataset: Any, times: list[Time]) -> bool:
    """Whether ECMWF's converter, which drops the step type, was the last to write a file of months."""
    last_written = str(dataset.attrs.get("history", "")).partition("\n")[0]
    if "grib_to_netcdf" not in last_written or len(times) < 2:
        return False
    months = {(time.moment.year, time.moment.month) for time in times if time.moment.day == 1}
    return len(months) == len(times)


def _refuse_running_totals(dataset: Any, bands: list[_Band], query: SceneQuery) -> None:
    """A variable that rises all day and falls only at one hour, as ERA5-Land's rain does, cannot be added up."""
    used = {name.casefold() for name in query.bands}
    for band in bands:
        layer, times = band.raster.address, band.times or []
        steps = sorted(range(len(times)), key=lambda step: times[step].moment)[:240]
        hours = np.array([times[step].moment.hour for step in steps[1:]])
        if (used and band.name not in used) or len(set(hours)) < 4:
            continue
        variable = dataset[layer.variable].isel(layer.levels)
        few = {dim: slice(None, None, max(size // 8, 1)) for dim, size in variable.sizes.items()}
        first = variable.isel(few | {layer.time: steps}).transpose(layer.time, ...)
        stored = first.values.reshape(len(steps), -1).astype(float)
        stored[np.isin(stored, _stored(variable)[1])] = np.nan
        if np.isnan(stored).all():
            continue
        change, noise = np.diff(stored, axis=0), 1e-3 * (np.nanmax(stored) - np.nanmin(stored))
        rising, falling = (set(hours[(sign * change > noise).any(axis=1)]) for sign in (1, -1))
        if len(falling) == 1 and len(rising - falling) >= 3:
            raise invalid_data(
                f"`{band.name}` in `{band.raster.name}` is a running total: it falls only at {min(falling):02}:00",
                "A sum would count each amount many times. Give each step's own amount, or daily totals.",
                query.at,
            )


def _levels(dataset: Any, name: str, dims: list[str]) -> Iterator[tuple[str, dict[str, int]]]:
    """A band for each level of a further dimension, as `t_850`. Along a dimension `band`, by its label alone."""
    for positions in product(*(range(dataset.sizes[dim]) for dim in dims)):
        levels, parts = dict(zip(dims, positions, strict=True)), [name]
        for dim in (dim for dim in dims if dataset.sizes[dim] > 1):
            label = dataset[dim].values[levels[dim]]
            text = f"{label:g}" if dataset[dim].dtype.kind in "iuf" else str(label)
            parts = [text] if dim == "band" and text[:1].isalpha() else [*parts, text]
        yield re.sub(r"\W", "_", "_".join(parts)) if parts[1:] else parts[0], levels


def _stored(variable: Any) -> tuple[np.dtype, tuple[float, ...], tuple[float, float] | None]:
    """A variable's type, its fill values, and the range of its stored values where it states one in their type."""
    attrs, stored = variable.attrs, variable.dtype
    unsigned = stored.kind == "b" or (stored.kind == "i" and str(attrs.get("_Unsigned")).lower() == "true")
    dtype = np.dtype(f"{'u' if unsigned else stored.kind}{stored.itemsize}")

    def numbers(*keys: str, kinds: str = "iuf") -> list[float]:
        told = [np.ravel(attrs[key]) for key in keys if key in attrs]
        typed = (
            own.astype(dtype) if unsigned or dtype.kind == "f" else own
            for own in told
            if own.dtype.kind in kinds
        )
        return [number for own in typed for number in own.tolist()]

    fills, kinds = (
        list(dict.fromkeys(numbers("_FillValue", "missing_value"))),
        "f" if dtype.kind == "f" else "iu",
    )
    least, most = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low = min(numbers("valid_range", "valid_min", kinds=kinds), default=least)
    high = max(numbers("valid_range", "valid_max", kinds=kinds), default=most)
    if (low <= least and high >= most) or (dtype.kind == "f" and "scale_factor" in variable.encoding):
        return dtype, tuple(fills), None
    return (
        dtype,
        tuple(fills or [np.nan if dtype.kind == "f" else most if high < most else least]),
        (low, high),
    )


def _scenes(bands: list[_Band], query: SceneQuery) -> list[ListedScene]:
    """Variables of one time and grid are one scene, whichever files hold them. One without a time joins them all."""
    if query.entry.bands:  # the others may be of other times, or on other grids
        wanted = {name.casefold() for name in (*query.entry.bands, *query.bands, *query.entry.mask_bands)}
        spelled = {own for name in wanted for own in spellings(query.entry, name, "")}
        bands = [band for band in bands if band.name in spelled] or bands
    found: dict[tuple[Any, ...], dict[str, Asset]] = {}
    lasting: dict[tuple[Any, ...], dict[str, Asset]] = {}
    for band, span, step, index in _steps(bands, query):
        assets = (
            found.setdefault((band.ground, span, step), {}) if span else lasting.setdefault(band.ground, {})
        )
        asset = band.asset(index)
        if (other := assets.setdefault(band.name, asset)) is not asset:
            _refuse_twice(band, other, asset, step.moment if step else span, query.at)
    undated = lasting.keys() - {ground for ground, *_ in found}
    found |= {(ground, None, None): {} for ground in lasting if ground in undated}
    scenes = []
    for (ground, span, step), own in found.items():
        assets = lasting.get(ground, {}) | own
        name = next(iter((own or assets).values())).name
        when = step.moment if step else span and span.first
        scenes.append(ListedScene(f"{name} {when}" if when else name, span, assets=assets, step=step))
    return scenes


def _steps(bands: list[_Band], query: SceneQuery) -> Iterator[tuple[_Band, Span | None, Step | None, int]]:
    """A file without a time is dated by its name, as a raster is, unless others have times."""
    try:
        times = {time for band in bands for time in band.times or ()}
        shown = days_shown(times, query)
    except TypeError:
        hint = "Give each its own entry of `imagery`."
        raise invalid_data("the cubes have different calendars", hint, query.at) from None
    files = {band.file: band.asset() for band in bands if band.file and not times}
    named: Mapping[Any, Span | None] = dict(
        zip(files, spans_of_files([*files], [*files.values()], query) if files else (), strict=True)
    )
    for band in bands:
        if band.times is None:
            yield band, named.get(band.file), None, 0
        else:
            yield from ((band, *shown[time], index) for index, time in enumerate(band.times))


def _refuse_twice(band: _Band, one: Asset, other: Asset, when: object, at: KeyPath) -> None:
    """A copy of a file is passed over."""
    first = one.reader.read_header(one, at)
    if (
        first.identity() != band.raster.identity()
        or replace(one, location=other.location, name=other.name) != other
    ):
        files = f"`{one.name}` twice" if one.name == other.name else f"both `{one.name}` and `{other.name}`"
        message = f"`{band.name}`{f' of {when}' if when else ''} is in {files}"
        raise invalid_data(message, "Keep one of them, or give each its own entry of `imagery`.", at)
