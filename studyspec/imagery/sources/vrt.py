"""A VRT that only arranges local rasters. GDAL gets a checked copy of it, as the format can also run code or fetch."""

from pathlib import Path
from xml.etree import ElementTree

from rasterio.errors import RasterioError

SOURCE_SUFFIXES = (".tif", ".tiff", ".jp2", ".png", ".jpg", ".jpeg")
HINT = "A VRT may only mosaic or stack local GeoTIFF, JPEG 2000, PNG or JPEG files. Use `gdal_translate` on others."

_RECTANGLE = "xOff yOff xSize ySize"
_ALLOWED = {
    "VRTDataset": "rasterXSize rasterYSize",
    "SRS": "dataAxisToSRSAxisMapping coordinateEpoch",
    "VRTRasterBand": "dataType band blockXSize blockYSize subClass",
    "SimpleSource": "resampling name",
    "ComplexSource": "resampling name",
    "SourceFilename": "relativeToVRT shared",
    "SrcRect": _RECTANGLE,
    "DstRect": _RECTANGLE,
    "SourceProperties": "RasterXSize RasterYSize DataType BlockXSize BlockYSize",
    "MDI": "key",
    "Entry": "c1 c2 c3 c4",
    **dict.fromkeys(
        ("GeoTransform", "Metadata", "MaskBand", "Description", "UnitType", "Scale", "Offset"), ""
    ),
    **dict.fromkeys(
        ("ColorInterp", "ColorTable", "NoDataValue", "HideNoDataValue", "SourceBand", "NODATA"), ""
    ),
    **dict.fromkeys(("UseMaskBand", "ScaleOffset", "ScaleRatio", "LUT", "ColorTableComponent"), ""),
}
"""Each element that is kept, with the attributes that it may have."""
_DROPPED = ("Overview", "OverviewList", "Histograms", "GDALRasterAttributeTable", "CategoryNames")


class Refused(RasterioError):
    pass


def is_vrt(location: str) -> bool:
    return location.lower().endswith(".vrt")


def checked(location: str) -> tuple[str, dict[str, Path]]:
    """The text that GDAL may open; and the files that it reads, by their names in it."""
    try:
        root = ElementTree.parse(location).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Refused(f"it is not XML ({error})") from None
    _prune(root)
    files = {}
    for source in [element for element in root.iter() if element.tag.endswith("Source")]:
        for named in source.findall("SourceFilename"):
            name = (named.text or "").strip()
            path = files[name] = Path(location).parent / name
            if path.suffix.lower() not in SOURCE_SUFFIXES or "<" in str(path) or not path.is_file():
                raise Refused(f"its source `{path.name}` is no local raster")
            # Threads must not share a file, and an overview beside it could be of any format.
            named.text, named.attrib = str(path), {"relativeToVRT": "0", "shared": "0"}
        options = ElementTree.SubElement(source, "OpenOptions")
        ElementTree.SubElement(options, "OOI", key="OVERVIEW_LEVEL").text = "NONE"
    return ElementTree.tostring(root, "unicode"), files


def copied_bands(location: str) -> list[tuple[str, int] | None]:
    """For each band, the file and band of its first source; None where it has none, or changes the values."""
    found: list[tuple[str, int] | None] = []
    for band in ElementTree.fromstring(checked(location)[0]).findall("VRTRasterBand"):
        source = band.find("*[SourceFilename]")
        if source is None or any(source.findtext(key) for key in ("ScaleRatio", "ScaleOffset", "LUT")):
            found.append(None)
        else:
            number = source.findtext("SourceBand", "1").strip()
            found.append((source.findtext("SourceFilename", ""), int(number)) if number.isdigit() else None)
    return found


def _prune(element: ElementTree.Element) -> None:
    if (
        element.tag not in _ALLOWED
        or element.get("subClass", "VRTSourcedRasterBand") != "VRTSourcedRasterBand"
    ):
        raise Refused(f"it uses `{element.get('subClass', element.tag)}`")
    if others := element.attrib.keys() - _ALLOWED[element.tag].split():
        raise Refused(f"it uses `{element.get('subClass', min(others))}`")
    for child in list(element):
        if child.tag in _DROPPED or (child.tag == "Metadata" and child.attrib):
            element.remove(child)
        else:
            _prune(child)
