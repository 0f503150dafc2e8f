"""ONNX models, through ONNX Runtime."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.volume import Stack
from segcert.models.described import described_model
from segcert.models.foreign import ForeignRunner
from segcert.models.model_files import ModelFiles
from segcert.models.runner import Piece
from segcert.models.spec import read_spec
from segcert.models.views import View

logger = logging.getLogger(__name__)
_CUDA = "CUDAExecutionProvider"


class OnnxRunner(ForeignRunner):
    """Runs the network where ONNX Runtime can, and everything around it on the device."""

    def __init__(self, files: ModelFiles, device: torch.device) -> None:
        spec, self._path = read_spec(files.config), files.weights[0]
        self._open(device)
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(shape := inputs[0].shape) not in (4, 5):
            raise InputError(
                f"{self._path}: takes {[item.shape for item in inputs]}; expected one (batch, channel, ...) image."
            )
        self._input, self._dtype = inputs[0].name, np.float16 if inputs[0].type == "tensor(float16)" else np.float32
        fixed_size = shape[2:] if all(isinstance(side, int) for side in shape[2:]) else None
        spec = replace(spec, spatial_dims=len(shape) - 2, size=fixed_size or spec.size)
        super().__init__(described_model(self._forward, spec, shape[1] if isinstance(shape[1], int) else 1))
        self.task = spec.task

    def run(self, scans: Sequence[Stack], slabs: Sequence[range], device: torch.device, view: View) -> Iterator[Piece]:
        if device != self._device:
            self._open(device)
        return (replace(piece, flags=piece.flags + self._flags) for piece in super().run(scans, slabs, device, view))

    def _open(self, device: torch.device) -> None:
        self._session, self._device = _session(self._path, device), device
        self._flags: tuple[Flag, ...] = ()
        # ONNX Runtime falls back by itself when CUDA's libraries are missing, so ask the session what it got.
        if device.type == "cuda" and _CUDA not in self._session.get_providers():
            message = f"ONNX Runtime cannot use {device}, so the network ran on the CPU. Install onnxruntime-gpu."
            logger.warning(message)
            self._flags = (Flag("onnx_on_cpu", message),)

    def _forward(self, window: torch.Tensor) -> torch.Tensor:
        try:
            outputs = self._session.run(None, {self._input: np.ascontiguousarray(window.cpu(), self._dtype)})
        except Exception as error:  # ONNX Runtime's errors share no base class.
            kind = torch.OutOfMemoryError if "Failed to allocate memory" in str(error) else RuntimeError
            raise kind(str(error)) from None
        return torch.from_numpy(outputs[0]).to(window.device)


def _session(path: Path, device: torch.device) -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(f"{path}: ONNX models need ONNX Runtime. Run: pip install onnxruntime") from error

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    providers: list = ["CPUExecutionProvider"]
    if device.type == "cuda" and _CUDA in onnxruntime.get_available_providers():
        providers.insert(0, (_CUDA, {"device_id": device.index}))
    try:
        return onnxruntime.InferenceSession(path, options, providers)
    except Exception as error:
        raise InputError(f"{path}: ONNX Runtime cannot load it ({' '.join(str(error).split())}).") from error
