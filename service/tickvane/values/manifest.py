"""What a model bundle says about itself."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from tickvane.values.names import TaskName

FORMAT_VERSION = 1
MAIN = "main"
"""The head that makes a task's live forecast."""


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ModelSpec(_Frozen):
    """What a task must know to feed a model and read its output."""

    task: TaskName
    inputs: dict[str, tuple[str, ...]]
    """For each head, the task's named arrays that it takes, in the order of the graph's inputs."""
    unit: str
    """The unit of the output, one of those its task defines."""
    window: int = Field(ge=1, le=1024)
    horizon: int = Field(default=1, ge=1, le=1024)
    interval_ms: int = Field(default=0, ge=0)
    gap_ms: int = Field(default=0, ge=0)
    origin: Literal["trained", "user"] = "trained"
    params: dict[str, JsonValue] = {}
    """Whatever else is particular to the task."""


class Graph(_Frozen):
    """One ONNX file. A head may have several that compute the same, for different batch sizes."""

    file: str = Field(pattern=r"^[\w-][\w.-]*\.onnx$")
    sha256: str
    head: str = MAIN
    min_rows: int = Field(default=1, ge=1)


class Manifest(_Frozen):
    """The content of `manifest.json`."""

    format_version: int = FORMAT_VERSION
    name: str = Field(min_length=1, max_length=64)
    spec: ModelSpec
    graphs: tuple[Graph, ...] = Field(min_length=1)
    features: dict[str, tuple[str, ...]] = {}
    """The column names of each input array."""
    data_span: tuple[str, str] | None = None
    """The first and last time in the data that the model was fitted on."""
    verdict: Literal["signal", "no signal"] | None = None
