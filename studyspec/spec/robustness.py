"""How an analysis is put to the test."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from studyspec.spec.base import Count, Model, Name, Names, Number, one_or_many, true_for_defaults


def _as_written(value: Any) -> Any:
    return [item.isoformat() if isinstance(item, date) else item for item in one_or_many(value)]


_Period = int | Number | Name
Periods = Annotated[
    tuple[_Period, ...], BeforeValidator(_as_written, json_schema_input_type=_Period | list[_Period])
]


class HiddenConfounder(Model):
    """How strong a hidden confounder is supposed to be, against what was observed."""

    benchmarks: Names = Field((), description="The controls to compare it with; by default all of them.")
    times: Number = Field(1.0, gt=0, description="Its strength, as a multiple of each benchmark's.")
    beyond_features: Number = Field(
        0.25,
        gt=0,
        description="For the bound beside the headline: what image features miss of their confounder, as a "
        "multiple of what they capture.",
    )


AskedConfounder = Annotated[
    HiddenConfounder | None,
    BeforeValidator(true_for_defaults, json_schema_input_type=HiddenConfounder | bool | None),
]
Refuter = Literal["placebo-treatment", "dummy-outcome", "random-common-cause", "data-subset"]


class Robustness(Model):
    """Tests that could show an analysis to be wrong. Passing them does not show it to be right."""

    placebo_outcomes: Names = Field(
        (), description="Columns or nodes that the treatment cannot have changed."
    )
    placebo_dates: Periods = Field(
        (), description="Periods before the treatment in which to pretend that it started."
    )
    hidden_confounder: AskedConfounder = Field(
        None,
        description="How strong a hidden confounder must be to overturn the result: `true`, or settings.",
    )
    refuters: Annotated[
        tuple[Refuter, ...], BeforeValidator(one_or_many, json_schema_input_type=Refuter | list[Refuter])
    ] = Field(
        (), description="Refits on changed data that can expose an unstable estimator, but not confounding."
    )
    refuter_draws: Count = Field(20, ge=5, le=1000, description="The number of refits for each refuter.")

    @property
    def placebos(self) -> bool:
        return bool(self.placebo_outcomes or self.placebo_dates)
