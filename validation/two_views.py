"""Coverage where a patch shows its confounder noisily, from simulated pixels up.

python -m validation.two_views [--runs 100] [--rows 1500] [--worlds NAME ...]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import Affine
from scipy.special import expit

import studyspec as ss

EFFECT, SIDE, CRS = 1.0, 16, "EPSG:32636"
WORLDS = {
    "roofs": {},
    "sparse": {"rate": 0.015},
    "weak": {"rate": 0.005},
    "curved": {"shape": lambda u: np.exp(0.6 * u)},
    "decided": {"decided": True},
    "clear": {"rate": 0.3, "encoder": "mosaiks"},
    "several": {"factors": 3, "encoder": "mosaiks"},
    "shared": {"shared": 0.25},
    "real": {"rate": 0.02, "real": 1, "encoder": "mosaiks"},
    "dim": {"rate": 0.04, "real": 0.4, "encoder": "mosaiks"},
    "faint": {"rate": 0.04, "real": 0.25, "encoder": "mosaiks"},
    "none": {"shape": np.zeros_like, "real": 1, "encoder": "mosaiks"},
}
"""The worlds on real ground need $STUDYSPEC_DATA."""


def ground(rng, count):
    """(3, count, SIDE, SIDE) windows of Landsat chips of Uganda, from causalimages."""
    chips = np.load(Path(os.environ["STUDYSPEC_DATA"]) / "uganda-yop/chips64.npz")["chips"]
    windows = np.lib.stride_tricks.sliding_window_view(chips, (SIDE, SIDE), axis=(2, 3))
    chip, top, left = (rng.integers(windows.shape[axis], size=count) for axis in (0, 2, 3))
    return windows[chip, :, top, left].swapaxes(0, 1) / 100


def study(
    folder,
    rng,
    rows,
    rate=0.04,
    shape=lambda u: 1.5 * u,
    decided=False,
    factors=1,
    shared=0,
    real=0,
    **indirect,
):
    """Wealth sets the rate of bright roofs. The treatment and the outcome follow it or, if ``decided``, the roofs.

    Each of several ``factors`` of wealth has roofs in a band of its own, half as many as the one before.
    ``shared`` is the spread of the log rate that wealth does not set, which both halves show alike.
    On real ground, a roof adds ``real`` to a pixel.
    """
    across = int(np.ceil(np.sqrt(rows)))
    parts = rng.standard_normal((factors, across**2))
    rates = rate * np.exp(0.5 * parts) / 2 ** np.arange(factors)[:, None]
    if shared:
        rates *= np.exp(shared * rng.standard_normal(parts.shape))
    roofs = rng.random((*parts.shape, SIDE, SIDE)) < rates[..., None, None]
    wealth = parts.sum(axis=0) / np.sqrt(factors)
    if decided:
        wealth = np.sqrt(roofs.sum(axis=(0, 2, 3)))
        wealth = (wealth - wealth.mean()) / wealth.std()
    pixels = roofs + (ground(rng, across**2) / real if real else 0.15 * rng.standard_normal(roofs.shape))
    pixels = pixels.reshape(-1, across, across, SIDE, SIDE).swapaxes(2, 3)
    size, path = across * SIDE, Path(folder) / "scene.tif"
    grid = {"crs": CRS, "transform": Affine(30, 0, 480_000, 0, -30, 120_000), "height": size, "width": size}
    with rasterio.open(path, "w", driver="GTiff", count=len(pixels), dtype="float32", **grid) as scene:
        scene.write(pixels.reshape(-1, size, size).astype(np.float32))
    down, right = np.divmod(np.arange(rows), across)
    table = pd.DataFrame({"x": 480_000 + 30 * SIDE * (right + 0.5), "y": 120_000 - 30 * SIDE * (down + 0.5)})
    table["d"] = (rng.random(rows) < expit(wealth[:rows])) * 1
    table["outcome"] = EFFECT * table.d + shape(wealth[:rows]) + rng.standard_normal(rows)
    keys = {
        "studyspec": 1,
        "name": "roofs",
        "data": {"location": {"x": "x", "y": "y", "crs": CRS}},
        "imagery": {"scene": {"scenes": str(path), "patch": f"{SIDE} px"}},
        "nodes": {
            "wealth": {"indirect": {"imagery": "scene", "encoder": {"mosaiks": {"features": 128}}} | indirect}
        },
        "analyses": {"main": {"formula": "outcome ~ d + wealth"}},
        "waive": {"positivity": "Simulated."},
    }
    return keys, table


def judge(world, runs, rows):
    """The bias and the coverage of the adjusted and the two-view estimate; the span's coverage and width; seconds."""
    start, found = time.process_time(), []
    for run in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            keys, table = study(folder, np.random.default_rng([run, rows]), rows, **WORLDS[world])
            main = ss.run(ss.Study.model_validate(keys), data=table).to_dict()["analyses"]["main"]
        each = [main["comparisons"]["adjusted"], main["comparisons"]["two_views"], main]
        covered = [one["conf_low"] <= EFFECT <= one["conf_high"] for one in each]
        errors = [one["estimate"] - EFFECT for one in each]
        found.append([errors[0], covered[0], errors[1], *covered[1:], main["conf_high"] - main["conf_low"]])
    return *np.mean(found, axis=0), (time.process_time() - start) / runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--rows", type=int, default=1500)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    asked = parser.parse_args()
    print("| World | Bias, adjusted | Covers | Bias, two views | Covers | Span covers | Width | Seconds |")
    print("|---" * 8 + "|")
    for world in asked.worlds:
        cells = " | ".join(f"{value:.3f}" for value in judge(world, asked.runs, asked.rows))
        print(f"| {world} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
