"""A `value` is refused where it scales a band that the file's plain tags have already scaled.

Most tools ignore those tags, so users are used to applying the factor themselves.
"""

from math import isclose

from studyspec.errors import invalid_study
from studyspec.findings import KeyPath
from studyspec.imagery.pixels.channels import over_pixels
from studyspec.imagery.sources.catalogue import Catalogue
from studyspec.spec.syntax import Chain, Constant, show, variables, walk


def refuse_scaling_twice(catalogue: Catalogue, text: str, at: KeyPath) -> None:
    for part in walk(over_pixels(text, catalogue.columns)):
        if catalogue.entry.scale or not (isinstance(part, Chain) and {*part.operators} <= {"*", "/"}):
            continue
        factors = [
            each.value if operator == "*" else 1 / each.value
            for operator, each in zip(("*", *part.operators), part.operands, strict=True)
            if isinstance(each, Constant) and not isinstance(each.value, str) and each.value
        ]
        for name in (name for name in variables(part) if name not in catalogue.columns):
            band = catalogue.scenes[0].bands[catalogue.entry.band_name(name)]
            tagged = band.raster.tagged and band.raster.tagged[band.index].scale != 1
            if (
                tagged
                and band.scale != 1
                and any(isclose(each, band.scale, rel_tol=1e-6) for each in factors)
            ):
                raise invalid_study(
                    f"`{show(part)}` scales `{name}` by {band.scale:.6g}, as the `scale_factor` of "
                    f"`{band.raster.name}` already has",
                    f"Remove the factor. To apply it twice, give the imagery `scale: {band.scale:.6g}`.",
                    at,
                )
