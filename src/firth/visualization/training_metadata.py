"""Extracts the training settings and losses from a model or a model file."""

import os
from dataclasses import asdict, dataclass, field
from typing import cast

from firth.models.documents import DocumentModel
from firth.models.loading import MODEL_TYPES, load
from firth.models.model import Model
from firth.storage.header import read_file_type
from firth.storage.outputs import PathLike
from firth.vectors import Vectors

ModelSource = Model | Vectors | PathLike


@dataclass(frozen=True)
class TrainingMetadata:
    settings: dict[str, object] = field(default_factory=dict)
    losses: list[float] = field(default_factory=list)  # one per epoch
    document_model: DocumentModel | None = None  # the model itself, if it has document vectors


def get_training_metadata(model: ModelSource) -> TrainingMetadata:
    """Return the metadata of `model`. It is empty for `Vectors` and for vector files."""
    if isinstance(model, str | os.PathLike) and read_file_type(model) in MODEL_TYPES:
        model = load(model)
    if not isinstance(model, Model):
        return TrainingMetadata()
    losses = [record.loss for record in model.history]
    document_model = cast(DocumentModel, model) if model.state.metadata.documents else None
    return TrainingMetadata(asdict(model.settings), losses, document_model)
