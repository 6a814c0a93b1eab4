"""The dependence structures that a variance allows for, and the groups of rows that each implies.

They are protocols: any object with these attributes will do, and a study's settings have them.
"""

from typing import Literal, Protocol, TypeGuard

import numpy as np

from studyspec.errors import invalid_study
from studyspec.stats.layout import Layout
from studyspec.stats.neighbours.blocks import spatial_blocks


class Cluster(Protocol):
    """Errors are related within the one or two sets of clusters in ``Layout.clusters``."""

    @property
    def cluster(self) -> tuple[str, ...]:
        """Their names."""


class Conley(Protocol):
    """Errors are related up to a distance."""

    @property
    def conley(self) -> float:
        """The cutoff, in metres along a great circle."""

    @property
    def cutoff(self) -> str:
        """The same with its unit, for the results."""

    @property
    def kernel(self) -> Literal["uniform", "bartlett"]: ...

    @property
    def lags(self) -> int | None:
        """The Newey-West lag of a unit's own periods. With None, neighbours are related across all periods."""


class Blocks(Protocol):
    """Errors are clustered in compact spatial blocks."""

    @property
    def blocks(self) -> int:
        """Their number."""


class Bootstrap(Blocks, Protocol):
    """A wild bootstrap of the blocks; without locations, of the units."""

    @property
    def bootstrap(self) -> int:
        """The number of draws."""


class Scpc(Protocol):
    """Müller and Watson's worst case."""

    @property
    def scpc(self) -> float:
        """The largest average correlation between pairs of units."""


Dependence = Literal["auto", "independent"] | Cluster | Conley | Blocks | Bootstrap | Scpc


# These stand in for `isinstance`, which on a protocol costs as much as a small sample's whole variance.
def is_cluster(dependence: Dependence) -> TypeGuard[Cluster]:
    return hasattr(dependence, "cluster")


def is_conley(dependence: Dependence) -> TypeGuard[Conley]:
    return hasattr(dependence, "conley")


def is_bootstrap(dependence: Dependence) -> TypeGuard[Bootstrap]:
    return hasattr(dependence, "bootstrap")


def is_scpc(dependence: Dependence) -> TypeGuard[Scpc]:
    return hasattr(dependence, "scpc")


def require_locations(layout: Layout, dependence: Dependence) -> None:
    blocked = hasattr(dependence, "blocks") and not is_bootstrap(dependence)
    if (blocked or is_conley(dependence) or is_scpc(dependence)) and not layout.located.any():
        raise invalid_study(
            "This `dependence` is spatial, but the rows have no locations.",
            "Add `location` under `data`, or use `{cluster: column}`.",
        )


def is_spatial(layout: Layout, dependence: Dependence) -> bool:
    """Whether `auto` means the spatial variance: the rows lie in more than one place."""
    return dependence == "auto" and layout.in_several_places


def is_blocked(dependence: Dependence, layout: Layout) -> TypeGuard[Blocks]:
    return hasattr(dependence, "blocks") and bool(layout.located.any())


def variance_groups(layout: Layout, dependence: Dependence) -> np.ndarray | None:
    """(n, 1) or (n, 2) codes of the clusters or blocks that a variance sums over; None for single rows."""
    if dependence == "independent" or (dependence == "auto" and layout.together.max() + 1 == len(layout)):
        return None
    if is_cluster(dependence):
        assert layout.clusters is not None, "the layout lacks the declared clusters"
        return layout.clusters
    if is_blocked(dependence, layout):
        return spatial_blocks(layout, dependence.blocks)[:, None]
    if not (dependence == "auto" or is_conley(dependence) or is_bootstrap(dependence) or is_scpc(dependence)):
        raise TypeError(f"{dependence!r} is not a dependence structure")
    return layout.together[:, None]
