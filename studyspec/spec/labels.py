"""Ground truth for a measured node."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from studyspec.spec.base import Model, Name, Number


class LabelSource(Model):
    """Where a node's true values are, for the rows that have one."""

    column: Name = Field(description="A column that is empty where there is no ground truth.")
    probability: Name | None = Field(
        None, description="A column with each row's known chance of being labelled."
    )


def _spelled_out(value: Any) -> Any:
    return {"column": value} if isinstance(value, str) else value


LabelSpec = Annotated[LabelSource, BeforeValidator(_spelled_out, json_schema_input_type=Name | LabelSource)]
LabelVariance = Name | Annotated[Number, Field(ge=0, allow_inf_nan=False)]
