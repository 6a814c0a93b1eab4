"""The `nodes` section: how each variable of the DAG is measured."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from studyspec.spec.base import Model, Name, Number
from studyspec.spec.direct import Direct
from studyspec.spec.encoders import Pretrained
from studyspec.spec.indirect import Indirect
from studyspec.spec.labels import LabelSource
from studyspec.spec.onnx import Exported
from studyspec.spec.quantities import DateOrColumn, Distance
from studyspec.spec.vector import Vector

Kind = Literal["column", "latent", "direct", "proxy", "predicted"]


class Node(Model):
    """A variable. Without `column`, `latent`, `direct`, `indirect` or `vector` it is the table column of its name."""

    column: Name | None = Field(None, description="A table column under another name.")
    latent: bool = Field(False, description="The node is unobserved.")
    direct: Direct | None = Field(None, description="g(M): read off the pixels.")
    indirect: Indirect | None = Field(
        None, description="f(M): predicted by a model, or proxied by image features."
    )
    vector: Vector | None = Field(
        None, description="Read off a vector layer: inside it, or the distance to it."
    )
    when: DateOrColumn | None = Field(
        None, description="When it starts: a date, a year, or a column of either."
    )
    scale: Distance | None = Field(None, description="Its size on the ground.")
    sensitive: bool = Field(False, description="Warn if image features reveal it.")
    categorical: bool = Field(False, description="Its labels are numbers that stand for classes.")
    mapped_area: dict[Name | int, Annotated[Number, Field(gt=0)]] = Field(
        {}, description="Each class's area on the whole map, where the rows are only its reference sample."
    )
    units: str | None = Field(None, description="What it is measured in, for the report.")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        forms = [form for form in ("column", "latent", "direct", "indirect", "vector") if getattr(self, form)]
        if len(forms) > 1:
            raise ValueError(f"a node cannot have both `{forms[0]}` and `{forms[1]}`")
        if (self.categorical or self.mapped_area) and not (
            self.labels or (self.indirect and self.indirect.training)
        ):
            raise ValueError("`categorical` and `mapped_area` are for a node with `labels`")
        return self

    @property
    def kind(self) -> Kind:
        """`proxy` is image features with no labels, which give the node no value of its own."""
        if self.indirect:
            return "predicted" if self.indirect.predicts else "proxy"
        return "direct" if self.direct or self.vector else "latent" if self.latent else "column"

    @property
    def measure(self) -> Direct | Indirect | None:
        return self.direct or self.indirect

    @property
    def measured_in(self) -> str | None:
        return self.units or ("ha" if self.direct and self.direct.reduce == "area" else None)

    @property
    def imagery(self) -> str | None:
        return self.measure.imagery if self.measure else None

    @property
    def labels(self) -> LabelSource | None:
        return self.measure.labels if self.measure else None

    @property
    def states_line(self) -> bool:
        """Whether it has a published `slope` or stated `misclassification`."""
        return bool(self.measure and self.measure.states_line)

    @property
    def trained_model(self) -> Pretrained | Exported | None:
        """The model with weights of its own that reads its pixels."""
        encoder = self.indirect.encoder if self.indirect else None
        if encoder:
            return encoder.pretrained or encoder.onnx
        return self.direct.onnx if self.direct else None

    @property
    def keeps_pixels(self) -> bool:
        """Whether its features are the raw pixels of the `cnn` encoder, which only a network can learn from."""
        return bool(self.indirect and self.indirect.network_on_pixels)

    @property
    def reads_pixels(self) -> bool:
        return self.direct is not None or (self.indirect is not None and self.indirect.encodes)
