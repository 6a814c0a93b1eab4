"""g(M): a node that is read off the pixels."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from studyspec.spec.base import Model, Name, Numbers
from studyspec.spec.expression import TERRAIN, Expression, allow, parse_expression
from studyspec.spec.known_error import KnownError
from studyspec.spec.labels import LabelSpec
from studyspec.spec.onnx import OnnxMeasure
from studyspec.spec.quantities import Area
from studyspec.spec.syntax import Constant, calls, walk


def _without_text(text: str) -> str:
    allow(tree := parse_expression(text))  # no statistic of a whole column
    for part in walk(tree):
        if isinstance(part, Constant) and isinstance(part.value, str):
            raise ValueError(
                f'pixels are numbers, but "{part.value}" is text.\n'
                "Name bands without quotes, and test a column of text under `derive`."
            )
    return text


PixelExpression = Annotated[Expression, AfterValidator(_without_text)]


class MinPatch(Model):
    """Only the pixels in connected patches of some size count."""

    area: Area = Field(description="The smallest patch that counts.")
    of: PixelExpression | None = Field(
        None, description="The condition whose patches are found, such as a baseline's; by default `value`."
    )
    neighbours: Literal[4, 8] = Field(4, description="8 also joins pixels that share only a corner.")
    within_unit: bool = Field(False, description="Size a patch by its ground inside the unit alone.")


def _as_patch(value: Any) -> Any:
    return value if value is None or isinstance(value, dict | MinPatch) else {"area": value}


class Direct(KnownError):
    """Mask, scale, composite over time, evaluate `value` for each pixel, then reduce over space.

    Under the composites `max`, `min`, `sum` and `variance`, `value` is evaluated on each date first.
    """

    imagery: Name = Field(description="The entry of `imagery` to read.")
    value: PixelExpression | None = Field(
        None, description="An expression over bands and the row's own columns. Optional with a single band."
    )
    onnx: OnnxMeasure | None = Field(
        None,
        description="In place of `value`, the pixels that a model puts in a class, or the objects that it finds.",
    )
    reduce: Literal["mean", "median", "sum", "min", "max", "std", "area", "mode"] = Field(
        "mean", description="How pixels combine. `area` is the hectares where `value` is true."
    )
    min_patch: Annotated[
        MinPatch | None, BeforeValidator(_as_patch, json_schema_input_type=Area | MinPatch | None)
    ] = Field(None, description="The smallest patch of true pixels that counts, such as `1 ha`.")
    classes: dict[Name, Numbers] = Field(
        {},
        description="Named classes, with their codes. Each becomes a node `<node>_<class>`: its share, "
        "or under `reduce: area` its hectares.",
    )
    weights: Name | None = Field(
        None, description="Another entry of `imagery` that weights pixels, such as population."
    )
    weights_per: Area | None = Field(
        None,
        description="For weights that are a density, the area that they are given for, such as `1 km2`. "
        "By default they are a count in each pixel.",
    )
    labels: LabelSpec | None = Field(
        None, description="Validation labels, with which estimates are corrected."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.reduce == "area" and self.weights:
            raise ValueError(
                "an `area` takes no `weights`.\nFor the people who live there, write `reduce: sum`."
            )
        if self.weights_per and not self.weights:
            raise ValueError("`weights_per` needs `weights`")
        if (self.classes or self.min_patch) and self.reduce not in ("mean", "area", "sum"):
            key = "classes" if self.classes else "min_patch"
            raise ValueError(f"`{key}` gives a share, an area or a count, not a `{self.reduce}`")
        if self.classes and self.labels:
            raise ValueError(
                "`labels` are of one value.\nGive that class a node, with a condition as its `value`."
            )
        return self

    @model_validator(mode="after")
    def _error_applies(self) -> Self:
        for key in ("label_variance", "label_instrument", "regions"):
            if getattr(self, key) is not None and not self.labels:
                raise ValueError(f"`{key}` needs `labels`")
        if sum(map(bool, (self.slope, self.misclassification, self.labels))) > 1:
            raise ValueError("give only one of `labels`, `slope` and `misclassification`")
        if self.labels and self.label_instrument == self.labels.column:
            raise ValueError("`label_instrument` must be a second measure, not the labels")
        if self.states_line and len(self.classes) > 1:
            raise ValueError(
                "each class errs in its own way.\nGive it a node, with a condition as its `value`."
            )
        if self.misclassification and self.reduce != "mean":
            raise ValueError(
                f"`misclassification` is for the share of a place that a map marks, not its `{self.reduce}`.\n"
                "Write `reduce: mean`."
            )
        return self

    @model_validator(mode="after")
    def _of_a_model(self) -> Self:
        if self.onnx and (self.value or self.weights or self.classes or self.min_patch):
            raise ValueError("`onnx` does not go with `value`, `weights`, `classes` or `min_patch`")
        if self.onnx and self.onnx.gives == "detections" and self.reduce != "sum":
            raise ValueError("detections are counted.\nWrite `reduce: sum`.")
        if self.onnx and self.reduce not in ("mean", "area", "sum"):
            raise ValueError(f"`onnx` gives a share, an area or a count, not a `{self.reduce}`")
        return self

    @model_validator(mode="before")
    @classmethod
    def _detections_are_counted(cls, keys: Any) -> Any:
        model = keys.get("onnx") if isinstance(keys, dict) else None
        gives = model.get("gives") if isinstance(model, dict) else getattr(model, "gives", None)
        return {"reduce": "sum", **keys} if gives == "detections" else keys

    @property
    def on_ground(self) -> bool:
        """Whether it depends on the size of a pixel."""
        terrain = calls(map(parse_expression, self.expressions), *TERRAIN)
        return self.reduce == "area" or bool(self.min_patch or terrain)

    @property
    def expressions(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.value, self.min_patch.of if self.min_patch else None)))
