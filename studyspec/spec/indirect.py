"""f(M): a node that a model predicts, or that image features stand in for."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from studyspec.spec.base import Count, Level, Model, Name, Names, Number, true_for_defaults
from studyspec.spec.data import FileSource, Location, Table
from studyspec.spec.encoders import Encoder
from studyspec.spec.known_error import KnownError
from studyspec.spec.labels import LabelSpec
from studyspec.spec.learners import LearnerName
from studyspec.spec.quantities import Date

ModelName = Literal["auto", LearnerName, "gaussian-process", "network", "fay-herriot"]
_FOR_TRAINING = ("model", "folds", "extra_features", "debias")
_FOR_LABELS = ("label_variance", "label_instrument", "regions", "level", "lisa")


class Debias(Model):
    """A penalty, during training, on the errors that would bias an effect."""

    adversary: Name | None = Field(
        None, description="A column, usually the treatment, that the errors must not predict."
    )
    given: Names = Field((), description="Controls whose part in the `adversary` column is removed first.")
    quantiles: Count | None = Field(
        None, ge=2, le=20, description="Penalise the worst mean error among this many quantiles of the label."
    )
    weight: Number | None = Field(
        None, gt=0, description="Of the penalty: by default 100 for an adversary, and 5 for quantiles."
    )

    @model_validator(mode="after")
    def _one_penalty(self) -> Self:
        if (self.adversary is None) == (self.quantiles is None):
            raise ValueError("give one of `adversary` and `quantiles`")
        if self.given and not self.adversary:
            raise ValueError("`given` needs an `adversary`")
        return self


class Training(Table):
    """Labelled places outside the study, from which a model also learns. `calibration` and `rsv` correct with them."""

    table: FileSource = Field(
        description="A table with the same columns of features or predictions, or with locations to encode."
    )
    column: Name = Field(description="Its column of true values.")
    location: Location | None = Field(
        None, description="Where its rows are; by default the columns that `data.location` names."
    )


class Lisa(Model):
    """Hot and cold spots in the labels and in the predictions, by local Moran's I."""

    permutations: Count = Field(999, ge=99, le=9999, description="The number of random arrangements.")
    significance: Level = Field(0.05, description="A spot's p-value is below this.")
    tails: Literal[1, 2] = Field(
        2,
        description="1 leaves the smaller tail undoubled, as GeoDa and esda do, and so flags twice as much noise.",
    )


class Indirect(KnownError):
    """With `labels` the node is predicted, then corrected for. Without, the features stand in for it."""

    imagery: Name | None = Field(
        None, description="The entry of `imagery` to encode, or that the columns came from."
    )
    encoder: Encoder | None = Field(None, description="How patches become features; `mosaiks` by default.")
    weights: Name | None = Field(
        None,
        description="For `encoder: mean`, another entry of `imagery` that weights pixels, such as population.",
    )
    features: Names | None = Field(
        None, description='Columns of embeddings, by name or pattern such as `"A*"`.'
    )
    extra_features: dict[Name, Names] = Field(
        {},
        description="Further named sets of columns. Each set is validated alone, and the node uses them all.",
    )
    erase: Names = Field(
        (),
        description="Columns or direct nodes whose linear trace is removed from the features before any use.",
    )
    decided_treatment: bool = Field(
        False,
        description="Your word that the treatment was decided from this very image, so that its noise hides no "
        "confounding. The interval then does not span the two-view estimate.",
    )
    predictions: Name | None = Field(None, description="A column of predictions made elsewhere.")
    labels: LabelSpec | None = Field(None, description="The ground truth, where there is some.")
    held_out: bool = Field(
        False, description="Your word that the model behind `predictions` never saw these labels."
    )
    training: Training | None = Field(None, description="Labels from a separate table of other places.")
    model: ModelName = Field(
        "auto",
        description="`auto` is `logistic` for classes, `gaussian-process` for up to 1,200 labels of distinct units, "
        "and else `ridge`.",
    )
    debias: Debias | None = Field(None, description="Train a `network` whose errors do not bias an effect.")
    folds: Count = Field(5, ge=3, le=20, description="The number of folds.")
    trained_until: Date | None = Field(
        None,
        description="The date of the latest imagery that trained the model behind `features` or `predictions`.",
    )
    level: Level = Field(0.95, description="The level of the conformal intervals.")
    lisa: Annotated[
        Lisa | None, BeforeValidator(true_for_defaults, json_schema_input_type=bool | Lisa | None)
    ] = Field(None, description="`true` compares the hot and cold spots of the labels and the predictions.")

    @property
    def encodes(self) -> bool:
        """Whether its features come from pixels read here."""
        return self.features is None and self.predictions is None

    @property
    def predicts(self) -> bool:
        """Whether it gives the node a value."""
        return bool(self.labels or self.predictions or self.training)

    @property
    def averages_bands(self) -> bool:
        return self.encoder is not None and self.encoder.name == "mean"

    @property
    def encodes_patches(self) -> bool:
        """Whether patches are cut for it. Band means are direct measures, and need none."""
        return self.encodes and not self.averages_bands

    @property
    def network_on_pixels(self) -> bool:
        return self.encoder is not None and self.encoder.name == "cnn"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(key is not None for key in (self.encoder, self.features, self.predictions)) > 1:
            raise ValueError("give only one of `encoder`, `features` and `predictions`")
        if self.weights and not self.averages_bands:
            raise ValueError("`weights` needs `encoder: mean`")
        if self.encodes and self.imagery is None:
            raise ValueError("give `imagery`, `features` or `predictions`")
        return self

    @model_validator(mode="after")
    def _nothing_ignored(self) -> Self:
        changed = [key for key, field in Indirect.model_fields.items() if getattr(self, key) != field.default]
        for key in changed:
            if key in _FOR_TRAINING and self.predictions:
                raise ValueError(f"`{key}` is for a model trained here, not for `predictions` made elsewhere")
            if key in (*_FOR_TRAINING, *_FOR_LABELS) and not (self.labels or self.training):
                raise ValueError(f"`{key}` needs `labels`")
            if key in ("model", "debias") and self.network_on_pixels:
                raise ValueError(f"the `cnn` encoder is its own model, and takes no `{key}`")
        if self.decided_treatment and self.predicts:
            raise ValueError("`decided_treatment` is for image features that stand in for a control")
        sources = (self.slope, self.misclassification, self.labels or self.training)
        if any(sources[:2]) and (not self.predictions or sum(map(bool, sources)) > 1):
            raise ValueError(
                "give one of `slope` and `misclassification`, for `predictions` that have no labels"
            )
        own = (self.predictions, self.labels and self.labels.column, self.training and self.training.column)
        if self.label_instrument and self.label_instrument in own:
            raise ValueError("`label_instrument` must be a second measure, not the labels or the predictions")
        if self.erase and (
            self.predictions or self.training or self.extra_features or self.network_on_pixels
        ):
            raise ValueError("`erase` does not go with `predictions`, `training`, `extra_features` or `cnn`")
        if self.labels and self.labels.column in self.erase:
            raise ValueError("erasing a node's own labels would put them into its held-out features")
        if self.debias and self.model not in ("auto", "network"):
            raise ValueError(f"`debias` trains a `network`, not `{self.model}`")
        if self.model == "fay-herriot" and not self.label_variance:
            raise ValueError("`model: fay-herriot` needs a `label_variance` above zero")
        if reserved := {"combined", "features"} & self.extra_features.keys():
            raise ValueError(f"`{min(reserved)}` names a row of the comparison; give that set another name")
        return self
