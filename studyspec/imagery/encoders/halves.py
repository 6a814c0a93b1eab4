"""Two views of a patch: the features of its left and its right half."""

from dataclasses import dataclass

import numpy as np

from studyspec.imagery.encoders.encode import Encode
from studyspec.spec.encoders import EncoderChoice, Mosaiks

_MOST_FEATURES = 128
"""The two-view estimate uses no more components than this, and they take an eighth of the default's work."""


@dataclass(frozen=True)
class Halves:
    encode: Encode

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        """(batch, slices, bands, height, width) to (batch, 2 × features). The halves share no pixel."""
        width = patches.shape[-1] // 2
        if not width:
            return np.tile(self.encode(patches) * np.nan, 2)
        return np.hstack([self.encode(patches[..., :width]), self.encode(patches[..., -width:])])


def for_halves(spec: EncoderChoice, width: int) -> EncoderChoice:
    """The encoder of the halves of patches this wide: the node's own, or a small `mosaiks` for that and for `cnn`."""
    if not (spec.mosaiks or spec.cnn):
        return spec
    own = spec.mosaiks or Mosaiks()
    smaller = {
        "features": min(own.features, _MOST_FEATURES),
        "filter_size": min(own.filter_size, max(width // 2, 1)),
    }
    return EncoderChoice(mosaiks=own.model_copy(update=smaller))
