"""Compact cells of rows, the covariance that a field gives them, and its leading components."""

from dataclasses import dataclass

import numpy as np

from studyspec.stats.layout import Layout, group_sizes, group_sums
from studyspec.stats.neighbours.blocks import spatial_blocks

CELLS = 128
COMPONENTS = 20
_KERNEL_WIDTHS = 3 / 6.0 ** np.arange(5)
_KERNEL_SHARES = (0.267, 0.396, 0.221, 0.062, 0.054)
"""``Σ share × exp(-x² / 2 width)`` is the least-squares fit to the variogram of ``exp(-x)``, for x from 0.02 to 5."""


@dataclass(frozen=True)
class Cells:
    """Compact groups of rows, each with about the same weight in the estimate."""

    codes: np.ndarray
    """(n,) each row's cell."""
    distance: np.ndarray
    """(cells, cells) metres between centres."""
    spread: np.ndarray
    """(cells,) the variance of a cell's locations along one axis."""

    def field(self, reach: float) -> np.ndarray:
        """The covariance of cell means, under a field with the correlation ``exp(-distance / reach)``.

        That is a scale mixture of Gaussian kernels, which have a closed form when averaged over a cell. It must be
        as rough as the exponential at short distances: along a line, where neighbouring cells are close, a smoother
        kernel reads the roughness of a long-range field as a short range.
        """
        blur, squared = self.spread[:, None] + self.spread, self.distance**2
        total = np.zeros_like(blur)
        for share, width in zip(_KERNEL_SHARES, _KERNEL_WIDTHS * reach**2, strict=True):
            # The floor avoids subnormal numbers, which make every later product many times slower.
            total += share * width / (width + blur) * np.exp((squared / (-2 * (width + blur))).clip(min=-40))
        return total

    def ranges(self, count: int) -> np.ndarray:
        """Ranges from within a cell up to a third of the typical distance between two rows."""
        share = group_sizes(self.codes) / len(self.codes)
        longest = max(share @ self.distance @ share / 3, 1.0)
        nearest = np.median(np.sort(self.distance, axis=1)[:, :2].max(axis=1))
        return np.geomspace(np.clip(nearest / 3, longest / 300, longest / 2), longest, count)

    def adjoining(self, chosen: np.ndarray) -> np.ndarray:
        """(cells, cells): whether two of the chosen cells lie in one unbroken area of them."""
        # A cell of few rows covers more ground than their spread shows.
        radius = np.maximum(np.sqrt(3 * self.spread), np.sort(self.distance, axis=1)[:, :3].max(axis=1) / 2)
        joined = (self.distance <= 1.4 * (radius + radius[:, None])) & chosen & chosen[:, None]
        for _ in range(len(chosen).bit_length()):
            joined = joined.astype(float) @ joined > 0
        return joined


def make_cells(layout: Layout, weight: np.ndarray) -> Cells:
    """Half the cells follow the rows, which show the error field, and half follow ``weight``."""
    return layout.cached("cells", [weight], lambda: new_cells(layout, weight))


def new_cells(layout: Layout, weight: np.ndarray) -> Cells:
    mass = weight / weight.sum()
    mass += 1 / len(weight)
    codes = spatial_blocks(layout, CELLS, weights=mass)
    axes, of_point, mass = layout.by_point(codes, np.multiply(mass, layout.located, out=mass))
    totals = np.bincount(of_point, mass)
    placed = totals > 0
    totals[~placed] = 1
    centres, squares = [], np.zeros(len(mass))
    for axis in axes:
        centres.append(group_sums(of_point, axis, mass) / totals)
        squares += (centres[-1][of_point] - axis) ** 2
    spread = np.bincount(of_point, mass * squares) / totals / 2
    distance = np.sqrt(sum((axis - axis[:, None]) ** 2 for axis in centres))
    # A cell of rows without locations is as far from every other as any two are.
    distance[~placed] = distance[:, ~placed] = distance.max()
    np.fill_diagonal(distance, 0)
    return Cells(codes, distance, spread)


def spatial_components(cells: Cells, weight: np.ndarray) -> np.ndarray:
    """(cells, components) weights whose squares sum to one in every cell.

    They are the leading principal components of a long-range field, where (cells,) ``weight`` puts its mass.
    Scaling them cell by cell keeps the variance right when the noise is larger in some places than in others.
    """
    share = weight / weight.sum()
    kernel = np.exp(-(cells.distance / max(share @ cells.distance @ share, 1e-9)).clip(max=40))
    root = np.sqrt(share)
    values, vectors = np.linalg.eigh(kernel * root * root[:, None])
    # A regular grid has pairs of equal eigenvalues, and rounding error must not choose between them.
    leading = values > max(values[-COMPONENTS - 1 :][0] * (1 - 1e-6), 1e-12)
    components = kernel @ (vectors[:, leading] * root[:, None]) / values[leading]
    return components / np.linalg.norm(components, axis=1, keepdims=True)
