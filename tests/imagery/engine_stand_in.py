"""Earth Engine on this machine, after its REST reference: assets, listings in pages, `computePixels` and tokens."""

import io
import json
import re
from urllib.parse import parse_qs, urlsplit

import numpy as np
import shapely
from pyproj import Transformer

from tests.imagery.rasters import GRID, UTM

AFFINE = ("scaleX", "shearX", "translateX", "shearY", "scaleY", "translateY")
SPHERE = "+proj=sinu +R=6371007.181"
PUBLIC = "projects/earthengine-public/assets/"


def refusal(status, message):
    return status, {"error": {"code": status, "message": message}}


class Engine:
    """A `StandIn`'s ``fault``. With a ``project``, it takes only tokens that it gave, each for so many ``uses``."""

    def __init__(self):
        self.images, self.pixels, self.footprints, self.tokens, self.blocks = {}, {}, {}, {}, []
        self.project, self.uses = None, 1000

    def add(self, name, bands, start=None, end=None, crs=UTM, grid=GRID, grids=(), **properties):
        """``bands`` are arrays, which may be masked. ``grids`` has those that are not on ``grid``."""
        described = []
        for band, values in bands.items():
            own, (height, width) = dict(grids).get(band, grid), values.shape
            self.pixels[name, band] = np.ma.asarray(values), own, crs
            kind = {"precision": {"float32": "FLOAT", "float64": "DOUBLE"}.get(values.dtype.name, "INT")}
            if kind["precision"] == "INT":
                ends = {"min": np.iinfo(values.dtype).min, "max": np.iinfo(values.dtype).max}
                kind["range"] = {key: end for key, end in ends.items() if end}
            affine = {key: number for key, number in zip(AFFINE, own[:6], strict=True) if number}
            size = {"width": width, "height": height}
            layout = {"crsCode": crs, "dimensions": size, "affineTransform": affine}
            described.append({"id": band, "dataType": kind, "grid": layout})
        to_degrees = Transformer.from_crs(SPHERE if "SR-ORG" in crs else crs, 4326, always_xy=True)
        corners = shapely.MultiPoint([(own.c, own.f), (own.c + own.a * width, own.f + own.e * height)])
        self.footprints[name] = shapely.box(*to_degrees.transform_bounds(*corners.bounds))
        days = {"startTime": start, "endTime": end, "updateTime": "2024-01-01"}
        times = {key: f"{day}T00:00:00"[:19] + "Z" for key, day in days.items() if day}
        image = {"type": "IMAGE", "name": PUBLIC + name, "id": name, "bands": described}
        self.images[name] = image | times | {"properties": properties}

    def __call__(self, request):
        address = urlsplit(request.path)
        if address.path == "/token":
            assert parse_qs(request.body.decode())["refresh_token"] == ["dummy-refresh"]
            self.tokens[token := f"dummy-token-{len(self.tokens)}"] = self.uses
            return 200, {"access_token": token, "expires_in": 3600}
        if self.project:
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if self.tokens.get(token, 0) <= 0:
                return refusal(401, "Request had invalid authentication credentials.")
            self.tokens[token] -= 1
            if request.headers.get("X-Goog-User-Project") != self.project:
                return refusal(403, "The project is not registered to use Earth Engine.")
        if address.path == f"/v1/projects/{self.project or 'earthengine-legacy'}/image:computePixels":
            return self.compute(json.loads(request.body))
        name, _, method = address.path.removeprefix(f"/v1/{PUBLIC}").partition(":")
        members = [own for key, own in self.images.items() if key.rpartition("/")[0] == name]
        if method == "listAssets":
            asked = {key: value for key, (value,) in parse_qs(address.query).items()}
            found = [own for own in members if self.passes(own, asked["filter"])]
            first = int(asked.get("pageToken", 0))
            page = {"assets": found[first : first + 2]} if found else {}
            return 200, page | ({"nextPageToken": str(first + 2)} if found[first + 2 :] else {})
        if name in self.images or members:
            return 200, self.images.get(name, {"type": "IMAGE_COLLECTION", "name": PUBLIC + name})
        return refusal(400, f"Asset '{name}' does not exist or doesn't allow this operation.")

    def passes(self, image, conditions):
        *times, region = conditions.split(" AND ")
        outline = shapely.from_geojson(re.fullmatch(r'intersects\("([^"]+)"\)', region)[1].replace("'", '"'))
        tests = [re.fullmatch(r'startTime (>=|<) "(.+Z)"', own).groups() for own in times]
        in_time = all((image["startTime"] < moment) == (sign == "<") for sign, moment in tests)
        return in_time and self.footprints[image["id"]].intersects(outline)

    def compute(self, body):
        """Only a window of the bands' own grid is served, so that a test fails if anything would be resampled."""
        grid, values = body["grid"], body["expression"]["values"]
        height, width = grid["dimensions"]["height"], grid["dimensions"]["width"]

        def window(name, band):
            pixels, own, crs = self.pixels[name, band]
            a, b, c, d, e, f = (grid["affineTransform"][key] for key in AFFINE)
            corner = np.array([(f - own.f) / e, (c - own.c) / a])
            top, left = corner.round().astype(int)
            assert (crs, a, b, d, e) == (grid["crsCode"], own.a, 0, 0, own.e) and np.allclose(
                corner, [top, left]
            )
            self.blocks.append((name, band, top, left))
            return pixels[top : top + height, left : left + width]

        functions = {
            "Image.load": lambda id: id,
            "Image.select": lambda input, bandSelectors: [(own, window(input, own)) for own in bandSelectors],
            "Image.constant": lambda value: value,
            "Image.mask": lambda image: [(name, 1.0 - np.ma.getmaskarray(own)) for name, own in image],
            "Image.gt": lambda image1, image2: [(name, np.uint8(own > image2)) for name, own in image1],
            "Image.addBands": lambda dstImg, srcImg: dstImg + [(f"{name}_1", own) for name, own in srcImg],
        }
        worked_out = {}

        def value(node):
            if key := node.get("valueReference"):
                return worked_out.get(key) or worked_out.setdefault(key, value(values[key]))
            if not (call := node.get("functionInvocationValue")):
                return node["constantValue"]
            return functions[call["functionName"]](
                **{key: value(own) for key, own in call["arguments"].items()}
            )

        bands = value(values[body["expression"]["result"]])
        pixels = np.zeros((height, width), [(name, own.dtype) for name, own in bands])
        if pixels.nbytes > 48e6 or len(bands) > 1024 or body["fileFormat"] != "NPY":
            return refusal(400, "The request is too large.")
        for name, own in bands:
            pixels[name] = np.ma.filled(own, 0)
        np.save(reply := io.BytesIO(), pixels)
        return 200, reply.getvalue()
