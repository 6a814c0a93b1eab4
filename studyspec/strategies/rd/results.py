"""What a regression discontinuity adds to the results."""

from typing import ClassVar, Literal

from studyspec.results.record import Entry, Floats, Real, Record


class Jump(Entry):
    """How the jump at the cutoff was estimated. Lengths are in the running variable's units."""

    key: ClassVar[str] = "discontinuity"

    running: str
    cutoff: float
    design: Literal["sharp", "fuzzy"]
    treatment_jump: Real
    """The treatment just above the cutoff, less that just below."""
    kernel: Literal["triangular", "uniform", "epanechnikov"]
    bandwidth: Real
    bias_bandwidth: float | None = None
    bandwidth_chosen: bool
    """Whether the data chose it."""
    rows_below: int
    """Within the bandwidth."""
    rows_above: int
    values_below: int
    """The distinct values of the running variable among those rows."""
    values_above: int
    interval: Literal["robust", "bias-aware"]
    bias: float | None = None
    """As estimated. The robust interval is centred on the estimate less this."""
    curvature: float | None = None
    """The bound on the second derivative of the mean outcome."""
    largest_bias: float | None = None
    """Under that bound."""


class OtherJump(Record):
    """The jump with one thing changed, or why it could not be estimated."""

    name: str
    at: float | None = None
    """The cutoff, the donut's radius or the bandwidth that was tried."""
    lon: float | None = None
    """Of a point in the middle of a stretch of the border."""
    lat: float | None = None
    estimate: float | None = None
    std_error: float | None = None
    conf_low: Real | None = None
    conf_high: Real | None = None
    p_value: float | None = None
    n: int | None = None
    withheld: str | None = None


class DensityTest(Record):
    """Whether the number of units jumps at the cutoff."""

    below: Real
    """The density of the running variable just below the cutoff."""
    above: Real
    p_value: Real
    bandwidth: Real
    dispersion: Real
    """How many times the variance of a Poisson count the bins were taken to have."""
    centres: Floats
    """Of the bins of the histogram."""
    heights: Floats


class SidePlot(Record):
    """The binned means of the outcome on one side of the cutoff, and the local line without controls."""

    centres: Floats
    means: Floats
    line_x: Floats
    line_y: Floats


class Continuity(Entry):
    """The evidence that nothing but the treatment changes at the cutoff, and how the estimate varies."""

    key: ClassVar[str] = "continuity"

    below: SidePlot
    above: SidePlot
    density: DensityTest | None = None
    """Null where the running variable has too few values for it."""
    balance: tuple[OtherJump, ...] = ()
    """The jump in each control and each column of `balance`: above the cutoff, less below."""
    placebo_cutoffs: tuple[OtherJump, ...] = ()
    """The jump in the outcome where nothing changes: above, less below."""
    donuts: tuple[OtherJump, ...] = ()
    bandwidths: tuple[OtherJump, ...] = ()
    along: tuple[OtherJump, ...] = ()
    """The effect in each stretch of the border."""
