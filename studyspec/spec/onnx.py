"""A model that was exported to ONNX, as an encoder or as a direct measure."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from studyspec.spec.base import Count, Model, Name, Names, Number, Numbers, Whole, one_or_many
from studyspec.spec.data import FileSource
from studyspec.spec.quantities import Date

Classes = Annotated[tuple[Whole, ...], BeforeValidator(one_or_many, json_schema_input_type=int | list[int])]


def with_weights(graph: Path) -> list[Path]:
    """A model's file, and the weights that exporters put beside it."""
    return [graph, *filter(Path.is_file, (graph.with_name(graph.name + end) for end in (".data", "_data")))]


class Exported(Model):
    """The model, and what it is given."""

    model: FileSource = Field(description="An `.onnx` file beside the study, or `{url, sha256}`.")
    bands: Names | None = Field(
        None,
        description="The band for each of the model's channels, in order. By default red, green and blue for three "
        "channels, and else all bands. One band fills every channel.",
    )
    mean: Numbers = Field(
        (0,), description="Subtracted from the physical values: one number, or one a channel."
    )
    std: Numbers = Field((1,), description="What they are then divided by.")
    size: Count | None = Field(
        None,
        le=4096,
        description="The side that patches are resized to; by default the model's, or else their own.",
    )
    inputs: dict[Name, Numbers] = Field(
        {}, description="The values of each further input of the model, such as the bands' wavelengths."
    )
    output: Name | None = Field(
        None, description="Which of the model's outputs to take; by default the first."
    )
    trained_until: Date | None = Field(
        None,
        description="The date of the latest imagery that the model was trained on, for `encoder-leakage`.",
    )

    @model_validator(mode="after")
    def _divides(self) -> Self:
        if min(self.std) <= 0:
            raise ValueError("`std` must be above zero")
        return self


class Onnx(Exported):
    """Any model that was exported to ONNX."""

    tokens: Literal["grid", "first", "all"] = Field(
        "grid",
        description="Of a transformer's tokens: the mean of the last ones, which form a square grid; the first, "
        "its class token; or the mean of all.",
    )


class OnnxMeasure(Exported):
    """A segmentation or detection model that was exported to ONNX."""

    gives: Literal["logits", "probabilities", "classes", "detections"] = Field(
        description="What its output is: one of the first three for each pixel, or a score for each object found."
    )
    wanted: Classes = Field(
        (), alias="class", description="The classes that count: by default 1 of two, and every detection."
    )
    threshold: Number | None = Field(
        None,
        gt=0,
        lt=1,
        description="The least probability or score that counts. By default 0.5; of several classes, the likeliest.",
    )

    @model_validator(mode="after")
    def _threshold_of_a_score(self) -> Self:
        if self.threshold and self.gives == "classes":
            raise ValueError("`classes` have no `threshold`")
        return self
