"""What a study states of a measure's error and of its labels', under `direct` and `indirect` alike."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from studyspec.spec.base import Model, Name, Number
from studyspec.spec.labels import LabelVariance


class Slope(Model):
    """A published slope of the predictions on the true value, for `calibration` without labels."""

    estimate: Number = Field(
        allow_inf_nan=False, description="Of prediction on truth, not of truth on prediction."
    )
    std_error: Number = Field(ge=0, allow_inf_nan=False, description="Its standard error.")


Rate = Annotated[Number, Field(ge=0, lt=1)]


class Misclassification(Model):
    """The stated rates of error of a 0/1 map, for `calibration` without labels. Each is a number or a range."""

    false_positive: Rate | tuple[Rate, Rate] = Field(
        description="The share of true zeros that are mapped as 1."
    )
    false_negative: Rate | tuple[Rate, Rate] = Field(
        description="The share of true ones that are mapped as 0."
    )

    @property
    def total(self) -> tuple[float, float]:
        """The least and the most that the two rates add up to."""
        ranges = [
            each if isinstance(each, tuple) else (each,)
            for each in (self.false_positive, self.false_negative)
        ]
        return sum(map(min, ranges)), sum(map(max, ranges))

    @model_validator(mode="after")
    def _better_than_chance(self) -> Self:
        if self.total[1] >= 1:
            raise ValueError("the two rates must add up to less than 1, or the map is no better than chance")
        return self


class KnownError(Model):
    """The keys that the corrections read."""

    label_variance: LabelVariance | None = Field(
        None,
        description="The variance of each label's own error, such as a survey mean's: a column, or one number.",
    )
    label_instrument: Name | None = Field(
        None,
        description="A second measure of the truth, whose error is unrelated to the labels' and the predictions'. "
        "`calibration` allows for noisy labels with it.",
    )
    slope: Slope | None = Field(
        None, description="For `calibration` of `predictions` or a direct measure with no labels."
    )
    misclassification: Misclassification | None = Field(
        None, description="For `calibration` of a 0/1 map that has no labels."
    )
    regions: Name | None = Field(
        None,
        description="A column of regions, each held out whole to validate a model. `calibration` carries their spread.",
    )

    @property
    def key(self) -> str:
        """Its key under a node: `direct` or `indirect`."""
        return type(self).__name__.lower()

    @property
    def states_line(self) -> bool:
        """Whether the line of measure on truth is given, and not fitted to labels."""
        return bool(self.slope or self.misclassification)

    @model_validator(mode="after")
    def _one_account_of_noise(self) -> Self:
        if self.label_instrument and self.label_variance is not None:
            raise ValueError("give only one of `label_variance` and `label_instrument`")
        return self
