"""The reader of each format whose columns have types. Each is one library's."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from studyspec.data.doubts import DOUBTS, Doubt
from studyspec.data.value_labels import ValueLabels
from studyspec.extras import require

Labelled = tuple[pd.DataFrame, Mapping[str, ValueLabels]]
"""A table that holds codes, and the value labels of its columns."""

_STATA_PERIODS = {"m": "M", "q": "Q", "h": "6M"}


def _from_arrow(table: pa.Table) -> Labelled:
    """Whole numbers with blanks would become floats, which round a long identifier."""
    frame = table.to_pandas()
    for name, values in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(values.type) and name in frame and frame[name].abs().ge(2**53).any():
            frame[name] = values.to_pandas(types_mapper=pd.ArrowDtype).array
        elif pa.types.is_date(values.type) and name in frame:
            frame[name] = pd.to_datetime(frame[name])
    return frame, {}


def _parquet(path: Path) -> Labelled:
    from pyarrow import parquet

    if b"geo" not in (parquet.read_schema(path).metadata or {}):
        return _from_arrow(parquet.read_table(path, partitioning=None))
    import geopandas

    return geopandas.read_parquet(path), {}


def _feather(path: Path) -> Labelled:
    from pyarrow import feather

    if b"geo" not in ((table := feather.read_table(path)).schema.metadata or {}):
        return _from_arrow(table)
    import geopandas

    return geopandas.read_feather(path), {}


def _stata(path: Path) -> Labelled:
    """Years are numbers, and months, quarters and half-years are periods, though pandas reads each as its first day."""
    with pd.read_stata(path, iterator=True, convert_categoricals=False) as reader:
        table, label_sets = reader.read(), reader.value_labels()
        sets, formats = reader._lbllist, reader._fmtlist  # pandas has no public accessor
    for name, display in zip(table.columns, formats, strict=True):
        if (unit := re.match(r"%-?t([ymqh])", display)) and table[name].dtype.kind == "M":
            days = table[name].dt
            table[name] = days.year if unit[1] == "y" else days.to_period(_STATA_PERIODS[unit[1]])
        elif re.match(r"%-?tw", display):
            table.attrs.setdefault(DOUBTS, {})[name] = Doubt(stata_weeks=True)
    return table, {name: label_sets.get(key, {}) for name, key in zip(table.columns, sets, strict=True)}


def _spss(path: Path) -> Labelled:
    """The values that the file declares as missing come blank."""
    table, facts = require("pyreadstat").read_sav(path, dates_as_pandas_datetime=True)
    return table, facts.variable_value_labels


def _rds(path: Path) -> Labelled:
    rdata = require("rdata")
    found: list[tuple[Any, ValueLabels]] = []
    labels: dict[str, ValueLabels] = {}

    def haven_labelled(values: Any, attributes: Mapping[str, Any]) -> Any:
        values = _floats(values) if values.dtype.kind == "i" else values
        if (codes := attributes.get("labels")) is not None:  # a named vector
            found.append(
                (values, dict(zip(codes.values, map(str, codes[codes.dims[0]].values), strict=True)))
            )
        if "na_values" in attributes:
            values[np.isin(values, attributes["na_values"])] = np.nan
        if "na_range" in attributes:
            values[(values >= attributes["na_range"][0]) & (values <= attributes["na_range"][1])] = np.nan
        return values

    def data_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
        labels.update(
            {str(name): own for name in columns for values, own in found if values is columns[name]}
        )
        return rdata.conversion.dataframe_constructor(columns, attributes).reset_index(drop=True)

    def moments(seconds: Any, attributes: Mapping[str, Any]) -> Any:
        zone = str(next(iter(attributes.get("tzone", ())), "")) or "UTC"
        return pd.to_datetime(_floats(seconds), unit="s", utc=True).tz_convert(zone).tz_localize(None).array

    classes = {
        "data.frame": data_frame,
        "haven_labelled": haven_labelled,
        "Date": lambda days, _: pd.to_datetime(_floats(days), unit="D").array,
        "POSIXct": moments,
        "integer64": _integer64,
    }
    table = rdata.read_rds(path, constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **classes})
    if not isinstance(table, pd.DataFrame):
        raise ValueError("it holds an R object that is not a data frame")
    return table, labels


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values, float), np.nan)


def _integer64(values: np.ndarray, _: Mapping[str, Any]) -> Any:
    """R's bit64 keeps the bits of an integer in a double, with the least integer for NA."""
    whole = np.asarray(values, np.float64).view(np.int64)
    return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)


READERS: dict[str, Callable[[Path], Labelled]] = {
    **dict.fromkeys((".parquet", ".pq", ".geoparquet"), _parquet),
    **dict.fromkeys((".feather", ".arrow"), _feather),
    **dict.fromkeys((".sav", ".zsav"), _spss),
    ".dta": _stata,
    ".rds": _rds,
}
