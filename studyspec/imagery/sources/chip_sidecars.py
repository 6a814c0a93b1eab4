"""What the files beside a chip say of it. GDAL is not shown them: it is slow to look, and they can name other files."""

import os
from typing import NamedTuple
from xml.etree import ElementTree

from studyspec.imagery.sources.packing import packing
from studyspec.imagery.sources.valid_range import valid_range

AUXILIARY = ".aux.xml"
MASKS = (".msk", ".MSK")


class Stated(NamedTuple):
    """Of one band."""

    nodata: float | None
    scale: float
    offset: float
    description: str | None
    tags: dict[str, str]


def mask_beside(path: str) -> str | None:
    return next(filter(os.path.isfile, (path + suffix for suffix in MASKS)), None)


def _auxiliary(path: str) -> ElementTree.Element | None:
    try:
        return ElementTree.parse(path + AUXILIARY).getroot()
    except FileNotFoundError:
        return None
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"its `{AUXILIARY}` is not XML ({error})") from None


def _tags(element: ElementTree.Element) -> dict[str, str]:
    own = (part for part in element.findall("Metadata") if not part.get("domain"))
    return {item.get("key", ""): item.text or "" for part in own for item in part.findall("MDI")}


def _overridden(root: ElementTree.Element, number: int, own: Stated) -> Stated:
    band = next(iter(root.findall(f"PAMRasterBand[@band='{number}']")), ElementTree.Element(""))
    fill = band.findtext("NoDataValue")
    return Stated(
        float(fill) if fill else own.nodata,
        float(band.findtext("Scale") or own.scale),
        float(band.findtext("Offset") or own.offset),
        band.findtext("Description") or own.description,
        own.tags | _tags(root) | _tags(band),
    )


def with_auxiliary(path: str, bands: list[Stated]) -> list[Stated]:
    """The `.aux.xml` goes before the chip's own header, as in GDAL."""
    if (root := _auxiliary(path)) is None:
        return bands
    return [_overridden(root, number, band) for number, band in enumerate(bands, 1)]


def telling_suffixes(path: str) -> list[str]:
    """Of the files beside a chip that bear on its values. The statistics that a viewer leaves there do not."""
    found = [mask.removeprefix(path)] if (mask := mask_beside(path)) else []
    if (root := _auxiliary(path)) is None:
        return found
    tags = {key: text for element in (root, *root) for key, text in _tags(element).items()}
    told = any(root.findtext(f"*/{key}") for key in ("NoDataValue", "Scale", "Offset", "Description"))
    tagged = packing(tags) != packing({}) or valid_range(tags, True, 1, 0) != valid_range({}, True, 1, 0)
    return [*found, AUXILIARY] if told or tagged else found
