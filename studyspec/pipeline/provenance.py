"""What a result was made from: the study, the inputs and the software."""

import hashlib
import platform
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pandas as pd

from studyspec.addresses import public_value, public_values
from studyspec.analysis.addition import Addition
from studyspec.analysis.evidence import Data
from studyspec.extras import EXTRA_OF
from studyspec.registration.meaning import meaning
from studyspec.results.study import Provenance
from studyspec.spec.plan import Plan

_LIBRARIES = """
    studyspec numpy scipy pandas duckdb formulaic networkx numba pyfixest rasterio pyproj shapely mapie esda sklearn
"""
"""Those that can change a number. Any extra that was loaded is recorded too, since a rerun needs it."""
_DISTRIBUTIONS = {
    "sklearn": "scikit-learn",
    "causallearn": "causal-learn",
    "ppi_py": "ppi-python",
}
_ROWS_AT_ONCE = 250_000
_version = cache(version)


def provenance(plan: Plan, data: Data, additions: Sequence[Addition] = ()) -> Provenance:
    readings = data.measured.readings
    files = [*data.sample.inputs, *readings.inputs, *(file for each in additions for file in each.inputs)]
    scenes = {name: list(coverage.scenes) for name, coverage in readings.coverage.items()}
    for name, further in (item for each in additions for item in each.scenes.items()):
        scenes[name] += [scene for scene in further if scene not in scenes[name]]
    return Provenance(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=plan.study.seed,
        study=public_values(_written(plan)),
        plan=meaning(plan),
        inputs=[asdict(file) for file in dict.fromkeys(files)],
        table_sha256=_table_hash(data.sample.table),
        scenes={name: public_values(tuple(own)) for name, own in scenes.items()},
        python=platform.python_version(),
        packages=dict(sorted(_loaded_versions())),
    )


def _loaded_versions() -> Iterator[tuple[str, str]]:
    for module in sys.modules.keys() & {*_LIBRARIES.split(), *EXTRA_OF}:
        name = _DISTRIBUTIONS.get(module, module)
        with suppress(PackageNotFoundError):  # installed under another name, as `onnxruntime-gpu` is
            yield name, _version(name)


def _written(plan: Plan) -> dict[str, Any]:
    """The keys of `sources` are addresses too."""
    study = plan.study.model_dump(mode="json", exclude_unset=True)
    sources = {public_value(key): terms for key, terms in study.get("sources", {}).items()}
    return study | ({"sources": sources} if sources else {})


def _table_hash(table: pd.DataFrame) -> str:
    """Of the joined table's values, whatever the order of its rows and columns."""
    columns = table[sorted(table.columns)]
    try:
        hashes = _row_hashes(columns)
    except TypeError:  # cells that hold lists
        hashes = _row_hashes(columns.astype(str))
    hashes.sort()
    return hashlib.sha256(hashes.data).hexdigest()


def _row_hashes(table: pd.DataFrame) -> np.ndarray:
    parts = (table.iloc[start : start + _ROWS_AT_ONCE] for start in range(0, len(table), _ROWS_AT_ONCE))
    return np.concatenate([pd.util.hash_pandas_object(part, index=False) for part in parts])
