"""What is known about a sensor without reading any of its scenes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date


@dataclass(frozen=True)
class Band:
    name: str
    aliases: tuple[str, ...] = ()
    """Its other spellings in file names, catalogues and studies. Case does not matter."""
    scale: float = 1.0
    """With ``offset``, turns stored whole numbers into physical units."""
    offset: float = 0.0
    nodata: float | None = None
    zero_is_data: bool = False
    """Zero is its commonest value, such as no loss, also where a file or a catalogue gives zero as its fill value."""
    classes: bool = False
    """Its values are codes or bit flags, which are never averaged."""
    squared: bool = False
    """The physical value is the scaled one, squared, with its sign kept."""
    resolution: float | None = None
    """The side of its pixels in metres, where they are coarser than the sensor's finest."""
    stands_for: tuple[str, ...] = ()
    """Where scenes have no band of this name, it is the first of these that all of them have."""
    unit: str = ""
    """`kelvin`, for a temperature."""
    year_zero: int | None = None
    """It holds the year of an event less this one, up to the year of the product's edition; zero is no event."""


@dataclass(frozen=True)
class Break:
    """A change after which measurements are not comparable with earlier ones."""

    day: date
    what: str


@dataclass(frozen=True)
class Sensor:
    name: str
    bands: tuple[Band, ...]
    resolution: float
    """The side of its finest pixels, in metres."""
    revisit: float
    """The fewest days between two scenes of one place."""
    start: date
    end: date | None = None
    """None while the mission continues."""
    default_bands: tuple[str, ...] = ()
    """What an encoder sees when the study names no bands."""
    mask: str | None = None
    """True where a pixel is unusable, over stored values."""
    mask_optional: bool = False
    """The bands of ``mask`` may be absent, as it removes no cloud."""
    breaks: tuple[Break, ...] = ()
    trained_until: date | None = None
    """For an embedding, the last day of the imagery that its model was trained on."""
    aliases: tuple[str, ...] = ()
    days_shown: int = 1
    """The length of a composite whose file is named by its first day."""
    dated: bool = True
    """False where the date in a file's name is a version, and not the time shown."""
    numbering: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Band spellings that differ by satellite: for a pattern of scene names, each band's spelling."""
    other_layers: tuple[str, ...] = ()
    """Words in the names of files that are shipped with the bands and are not read, unless a study names them."""
    edition: str | None = None
    """A pattern for the part of a file's name that tells a version or a processing, and not another scene."""

    @property
    def snapshots(self) -> bool:
        """Whether its scenes are passes, or composites of a known length, and so never a calendar's periods."""
        return 1 < self.revisit < 28

    def band(self, name: str) -> Band | None:
        """The band with this name or alias."""
        wanted = name.casefold()
        return next(
            (band for band in self.bands if wanted in map(str.casefold, (band.name, *band.aliases))), None
        )
