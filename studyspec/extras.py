"""Libraries that come with an optional extra."""

from importlib import import_module
from types import ModuleType
from warnings import catch_warnings

from studyspec.errors import StudyspecError

EXTRA_OF = {
    "torch": "torch",
    "transformers": "torch",
    "safetensors": "torch",
    "causallearn": "causal",
    "dowhy": "causal",
    "econml": "causal",
    "ppi_py": "ppi",
    "pyreadstat": "formats",
    "rdata": "formats",
    "xarray": "cubes",
    "netCDF4": "cubes",
    "cftime": "cubes",
    "zarr": "cubes",
    "onnxruntime": "onnx",
    "botocore": "s3",
    "earthaccess": "earthdata",
    "ee": "earthengine",
    "h5py": "earthdata",
    "dask": "dask",
    "distributed": "dask",
}


def require(module: str) -> ModuleType:
    """Import an optional library, or stop with the command that installs it."""
    try:
        with catch_warnings():  # ppi_py silences every warning in the process when imported
            return import_module(module)
    except ModuleNotFoundError as error:
        if (library := (error.name or "").partition(".")[0]) not in EXTRA_OF:
            raise
        raise StudyspecError(
            f"This study needs `{library}`, which is not installed. "
            f'In your copy of studyspec, run: pip install ".[{EXTRA_OF[library]}]"'
        ) from None
