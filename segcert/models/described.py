"""A network that a `ModelSpec` describes: an `nn.Module`, or an ONNX file."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from monai import transforms
from monai.inferers import SlidingWindowInferer
from torch import nn

from segcert.errors import InputError
from segcert.models.foreign import ForeignModel
from segcert.models.outputs import first_convolution, meaning_of, try_network
from segcert.models.postprocessing import Postprocessing
from segcert.models.preprocessing import Preprocessing
from segcert.models.spec import ModelSpec

_DEFAULT_WINDOW_3D = (96, 96, 96)
# Whole slices are padded to a multiple of this, which suits networks with up to five halvings.
_SIZE_MULTIPLE = 32
_AXIS_ENDS = (("L", "R"), ("P", "A"), ("I", "S"))


def described_model(network: Callable, spec: ModelSpec, input_channels: int | None = None) -> ForeignModel:
    first = first_convolution(network.eval() if isinstance(network, nn.Module) else network)
    dims = spec.spatial_dims or (len(first.kernel_size) if first else 2)
    for key, value in (("spacing", spec.spacing), ("size", spec.size), ("axes", spec.axes)):
        if isinstance(value, Sequence) and len(value) != dims:
            raise InputError(f"The model is {dims}D, but its {key} is {value!r}.")
    post, channels = Postprocessing(), input_channels or (first.in_channels if first else 1)
    trial = try_network(network, post, channels, dims, spec.size or (_DEFAULT_WINDOW_3D if dims == 3 else (512, 512)))
    return ForeignModel(
        network=network,
        input_channels=channels,
        by_slice=dims == 2,
        preprocessing=_preprocessing(spec, dims),
        inferer=partial(default_inferer, spec.size),
        postprocessing=post,
        meaning=meaning_of(trial, post, spec.class_names, spec.output, bool(spec.overlapping)),
        as_loaded=False,
    )


def default_inferer(size: Sequence[int] | None, image: torch.Tensor) -> SlidingWindowInferer:
    """For a model that brings none: windows of `size`, or else whole slices in 2D and 96 voxels a side in 3D."""
    size = size or (_DEFAULT_WINDOW_3D if image.ndim == 4 else None)
    whole = [-(-side // _SIZE_MULTIPLE) * _SIZE_MULTIPLE for side in image.shape[1:]]
    return SlidingWindowInferer(size or whole, mode="gaussian" if size else "constant", cval=float(image.min()))


def _preprocessing(spec: ModelSpec, dims: int) -> Preprocessing:
    steps: list[Callable] = [transforms.Orientationd("image", (spec.axes or "SPL"[-dims:]).upper(), labels=_AXIS_ENDS)]
    if spec.window is not None:
        steps.append(transforms.ScaleIntensityRanged("image", spec.window[0], spec.window[1], 0, 1, clip=True))
    if spec.spacing is not None:
        steps.append(transforms.Spacingd("image", np.broadcast_to(spec.spacing, dims).tolist(), dtype=np.float32))
    return Preprocessing(steps)
