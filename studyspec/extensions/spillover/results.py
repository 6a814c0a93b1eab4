"""An analysis's `spillover`."""

from studyspec.results.record import Entry, Real, Record
from studyspec.results.refits import Refitted, WithheldRefit


class Ring(Record):
    """The untreated units whose nearest treated unit is further than `from_m` metres, and within `to_m`."""

    from_m: Real
    to_m: Real
    units: int


class EstimatedRing(Refitted, Ring):
    """The effect on a ring's units, against the controls beyond the reach."""


class WithheldRing(WithheldRefit, Ring):
    """A ring whose effect could not be estimated."""


class SpilloverEffects(Entry):
    """The controls that were left out for being near a treated unit, and the effects on them."""

    key = "spillover"

    reach_m: Real
    """The larger of the buffer and the last ring's outer edge, in metres."""
    near_units: int
    """The units that were left out, and that the analysis would otherwise have used."""
    far_units: int
    """The untreated units beyond the reach that the estimate rests on."""
    rings: tuple[EstimatedRing | WithheldRing, ...]
