"""Runs a bundle in ONNX Runtime."""

from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime as ort

from tickvane.adapters.bundle import Bundle, read_bundle, starter
from tickvane.tasks.base import Inputs
from tickvane.values.arrays import F32
from tickvane.values.errors import TickvaneError
from tickvane.values.manifest import MAIN
from tickvane.values.names import TaskName

Device = Literal["auto", "cpu", "cuda"]
_ROWS = 256


class OnnxModel:
    """A bundle as a task's `Model`. Graph inputs are matched by position, batch axis first."""

    def __init__(self, bundle: Bundle, device: Device = "auto") -> None:
        self.manifest = bundle.manifest
        self.id = bundle.id
        self.spec = bundle.manifest.spec
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self._sessions = [
            (graph, ort.InferenceSession(bundle.graphs[graph.file], options))
            for graph in sorted(bundle.manifest.graphs, key=lambda graph: -graph.min_rows)
        ]

    def run(self, inputs: Inputs, head: str = MAIN) -> F32:
        arrays = [np.asarray(inputs[name], np.float32) for name in self.spec.inputs[head]]
        parts = []
        for start in range(0, len(arrays[0]), _ROWS):
            rows = [array[start : start + _ROWS] for array in arrays]
            count = len(rows[0])
            session = next(s for g, s in self._sessions if g.head == head and g.min_rows <= count)
            feed = {i.name: a for i, a in zip(session.get_inputs(), rows, strict=True)}
            parts.append(session.run(None, feed)[0].reshape(count, -1))
        return np.concatenate(parts)


def load_model(task: TaskName, folder: Path | None = None, device: Device = "auto") -> OnnxModel:
    """Read, verify and warm the bundle in `folder`, or the task's starter."""
    bundle = read_bundle(folder or starter(task))
    if bundle.manifest.spec.task != task:
        raise TickvaneError(f"{folder} holds a {bundle.manifest.spec.task} model, not {task}")
    return OnnxModel(bundle, device)
