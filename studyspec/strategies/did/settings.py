"""The `did` key of an analysis."""

import math
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StrictInt, field_validator

from studyspec.estimators.adjusted.method import LEARNING
from studyspec.spec.adoption import Adoption
from studyspec.spec.analysis import BaseAnalysis
from studyspec.spec.base import Model, Name, Number, Whole, one_or_many, true_for_defaults

Bounds = Annotated[
    tuple[Annotated[Number, Field(ge=0)], ...],
    BeforeValidator(one_or_many, json_schema_input_type=float | list[float]),
    Field(min_length=1),
]


class TrendDepartures(Model):
    """How far trends may depart from parallel (Rambachan and Roth 2023)."""

    smoothness: Bounds | None = Field(
        None,
        description="Bounds on how much the slope of the gap may change from one period to the next, in the outcome's "
        "units. By default five, around the value at which the result breaks down.",
    )
    relative_magnitude: Bounds = Field(
        (0.5, 1, 1.5, 2),
        description="Bounds on each later step of the gap, as multiples of its largest earlier step.",
    )
    time: Whole | None = Field(
        None,
        description="The event time whose effect is bounded. By default, the mean over the treated rows.",
    )


class Did(Adoption):
    """What difference-in-differences compares."""

    window: tuple[StrictInt, StrictInt] | None = Field(
        None,
        description="The first and last period of the event study, counted from the start, such as `[-4, 5]`. "
        "The effect is the mean up to the last.",
    )
    sensitivity: Annotated[
        TrendDepartures | None,
        BeforeValidator(true_for_defaults, json_schema_input_type=TrendDepartures | bool | None),
    ] = Field(
        None, description="Intervals that allow trends to depart from parallel; `true` for the usual bounds."
    )
    at_risk: Name | None = Field(
        None,
        description="For `hazard`: the column that has how much each unit can lose at the start of its first period "
        "in the table, in the outcome's units. A 0/1 outcome needs none.",
    )
    hazards: Literal["proportional", "parallel"] | None = Field(
        None,
        description="For `hazard`: whether the arms' untreated hazards keep their ratio, the default, or their gap.",
    )

    @property
    def named(self) -> tuple[str, ...]:
        return (*super().named, *filter(None, [self.at_risk]))

    @field_validator("window")
    @classmethod
    def _holds_the_start(cls, window: tuple[int, int] | None) -> tuple[int, int] | None:
        if window and not window[0] < 0 <= window[1]:
            raise ValueError("expected a period before the start (0) and one from it on, such as `[-4, 5]`")
        return window


class Keys(Model):
    did: Did | None = Field(None, description="What difference-in-differences compares.")


def first_lead(settings: BaseAnalysis) -> float:
    """The earliest event time that the event study has."""
    did = settings.section(Did)
    return did.window[0] if did and did.window else -math.inf


def asks_for_learning(settings: BaseAnalysis) -> bool:
    """Whether any key of the cross-fit was changed from its default."""
    return any(getattr(settings, key) != type(settings).model_fields[key].default for key in LEARNING)
