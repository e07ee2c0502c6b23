"""Messages that assign a model to a node and transfer its file."""

import hashlib
from pathlib import Path

from pydantic import Field

from shared.messages import Count, Message, Revision, Sha256

MAX_MODEL_BYTES = 200_000_000
MODEL_CHUNK_BYTES = 128_000  # A receipt may queue behind one chunk in transit.


class ModelAssignment(Message):
    """The model that a node must run. It applies the assignment if `revision` exceeds the one that it has."""

    revision: Revision
    sha256: Sha256 | None = None  # None selects the model in the node's own configuration.
    size_bytes: int = Field(default=0, ge=0, le=MAX_MODEL_BYTES)


class ModelChunkRequest(Message):
    """A node's request for the chunk of its assigned model that starts at byte `offset`."""

    sha256: Sha256
    offset: Count


class ModelChunk(ModelChunkRequest):
    """The answer to a `ModelChunkRequest`."""

    data: bytes = Field(min_length=1, max_length=MODEL_CHUNK_BYTES, repr=False)


def compute_model_hash(path: Path) -> str:
    """Return the SHA-256 of the file `path`, which identifies a model. Raises OSError."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
