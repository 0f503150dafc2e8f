"""ONNX models, through ONNX Runtime."""

from dataclasses import replace

import numpy as np
import torch

from segcert.errors import InputError
from segcert.models.foreign import ForeignRunner
from segcert.models.model_files import ModelFiles
from segcert.models.spec import read_spec


def load_onnx(files: ModelFiles, device: torch.device) -> ForeignRunner:
    spec = read_spec(files.config)
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(f"{files.weights}: ONNX models need ONNX Runtime. Run: pip install onnxruntime") from error

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    providers: list = ["CPUExecutionProvider"]
    if device.type == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index or 0}))
    try:
        session = onnxruntime.InferenceSession(files.weights, options, providers)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise InputError(f"{files.weights}: ONNX Runtime cannot load it ({' '.join(str(error).split())}).") from error

    inputs = session.get_inputs()
    shape = inputs[0].shape
    if len(inputs) != 1 or len(shape) not in (4, 5) or (isinstance(shape[1], int) and shape[1] != 1):
        raise InputError(
            f"{files.weights}: takes {[item.shape for item in inputs]}; expected one (batch, 1, ...) image."
        )
    fixed_size = shape[2:] if all(isinstance(side, int) for side in shape[2:]) else None
    dtype = np.float16 if inputs[0].type == "tensor(float16)" else np.float32

    def network(window: torch.Tensor) -> torch.Tensor:
        try:
            outputs = session.run(None, {inputs[0].name: window.numpy().astype(dtype, copy=False)})
        except Exception as error:
            raise RuntimeError(str(error)) from None
        return torch.from_numpy(outputs[0]).float()

    spec = replace(spec, spatial_dims=len(shape) - 2, size=fixed_size or spec.size)
    return ForeignRunner(network, spec, torch.device("cpu"))
