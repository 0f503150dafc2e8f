"""plans.json and dataset.json. nnU-Net imports and calls what they name, so each name is checked first."""

import json
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from segcert.errors import InputError
from segcert.models.nnunet.readers import READERS

_PACKAGE = "dynamic_network_architectures"
_NETWORKS = {
    f"{_PACKAGE}.architectures.{module}.{name}": f"{_PACKAGE}.architectures.unet.{name}"
    # nnU-Net converts the plans of v2.2 and before to the name of a module that has since gone.
    for module in ("unet", "residual_unet")
    for name in ("PlainConvUNet", "ResidualEncoderUNet", "ResidualUNet")
}
_LAYERS = {
    *(f"{_PACKAGE}.building_blocks.residual.{name}" for name in ("BasicBlockD", "BottleneckD")),
    *(
        f"{module}.{name}"
        for name, layer in vars(nn).items()
        if isinstance(layer, type) and issubclass(layer, nn.Module) and layer.__module__.startswith("torch.nn.modules")
        for module in ("torch.nn", layer.__module__)
    ),
}
_NORMALISATIONS = [f"{name}Normalization" for name in ("CT", "ZScore", "No", "RescaleTo01", "RGBTo01")]
_SCIPY_RESAMPLING, _NO_RESAMPLING = "resample_data_or_seg_to_shape", "no_resampling_hack"
_RESAMPLINGS = (_SCIPY_RESAMPLING, "resample_torch_fornnunet", _NO_RESAMPLING)
_TWO_VOXEL_MODES = ("linear", "nearest", "nearest-exact")


@dataclass(frozen=True, eq=False)
class Plans:
    """One configuration of a model.

    Attributes:
        manager, configuration: nnU-Net's own `PlansManager` and `ConfigurationManager`.
        class_names: background first; then the labels by value, or the regions as listed.
        paint: for regions, the label that each one writes.
    """

    manager: Any
    configuration: Any
    dataset: dict[str, Any]
    input_channels: int
    class_names: tuple[str, ...]
    paint: tuple[int, ...] | None

    @property
    def output_channels(self) -> int:
        return len(self.paint or self.class_names)

    @property
    def reader(self) -> str:
        return self.manager.plans["image_reader_writer"]

    @property
    def exports_half(self) -> bool:
        """Whether nnU-Net rounds the resampled logits to float16, which decides near ties."""
        return self.configuration.configuration["resampling_fn_probabilities"] == _SCIPY_RESAMPLING


def read_plans(plans_path: Path, dataset_path: Path, name: str) -> Plans:
    """The configuration called `name`, such as `3d_fullres`."""
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    path = plans_path
    try:
        manager = PlansManager({"label_manager": "LabelManager", **json.loads(path.read_bytes())})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected old nnU-Net plans")
            configuration = manager.get_configuration(name)
        _check(manager.plans, configuration.configuration, name)
        # The mask of the non-zero voxels has served by the time that nnU-Net resamples it.
        configuration.configuration.update(resampling_fn_seg=_NO_RESAMPLING, resampling_fn_seg_kwargs={})
        path = dataset_path
        dataset = json.loads(path.read_bytes())
        channels = len(dataset["modality" if "modality" in dataset else "channel_names"])
        if channels > len(configuration.normalization_schemes):
            raise InputError(f"names {channels} channels, more than plans.json has. Use the one written in training.")
        return Plans(manager, configuration, dataset, channels, *_classes(manager.get_label_manager(dataset)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path}: has no {error}. Use the file that nnU-Net v2 wrote in training.") from error
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: nnU-Net v2 cannot use it: {error}") from error


def _check(plans: dict[str, Any], configuration: dict[str, Any], name: str) -> None:
    if stage := configuration.get("previous_stage"):
        raise InputError(
            f"{name} is the second stage of a cascade, which segcert does not run. Give the model of {stage}, or run "
            "nnUNetv2_predict with its probabilities saved and make maps of those."
        )
    architecture = configuration["architecture"]
    _allow("network", architecture["network_class_name"], _NETWORKS)
    architecture["network_class_name"] = _NETWORKS[architecture["network_class_name"]]
    # Not only those in _kw_requires_import, since trainers import others themselves.
    for value in architecture["arch_kwargs"].values():
        if isinstance(value, str):
            _allow("layer", value, _LAYERS)
    _allow("reader", plans["image_reader_writer"], READERS)
    _allow("label manager", plans["label_manager"], ["LabelManager"])
    _allow("preprocessor", configuration["preprocessor_name"], ["DefaultPreprocessor"])
    for scheme in configuration["normalization_schemes"]:
        _allow("normalisation", scheme, _NORMALISATIONS)
    for use in ("data", "probabilities"):
        _allow("resampling", configuration[f"resampling_fn_{use}"], _RESAMPLINGS)
    # The export blends two neighbours along each axis, and a spline would need them all.
    export = configuration["resampling_fn_probabilities_kwargs"]
    if configuration["resampling_fn_probabilities"] == _SCIPY_RESAMPLING:
        for key, default in (("order", 3), ("order_z", 0)):
            _allow(f"export with {key}", export.get(key, default), (0, 1))
    for key in ("mode", "aniso_axis_mode"):
        _allow(f"export with {key}", export.get(key, "linear"), _TWO_VOXEL_MODES)
    _allow("export with is_seg", export.get("is_seg", False), [False])
    patch, spacing = configuration["patch_size"], configuration["spacing"]
    if sorted(plans["transpose_forward"]) != [0, 1, 2] or len(patch) not in (2, 3) or len(patch) != len(spacing):
        raise InputError("its transpose_forward, patch_size or spacing is not that of a 2D or 3D model.")


def _allow(what: str, name: object, allowed: Collection[object]) -> None:
    if name not in allowed:
        raise InputError(
            f"names the {what} {name!r}, which segcert does not run. Run nnUNetv2_predict with its probabilities "
            "saved, and make maps of those."
        )


def _classes(labels: Any) -> tuple[tuple[str, ...], tuple[int, ...] | None]:
    values = {
        name: {int(one) for one in (value if isinstance(value, list) else [value])}
        for name, value in labels.label_dict.items()
        if name != "ignore"
    }
    if labels.has_regions:
        regions = [name for name, value in values.items() if value != {0}]
        return ("background", *regions), tuple(map(int, labels.regions_class_order))
    names = {min(value): name for name, value in reversed(values.items())}
    if sorted(names) != list(range(len(names))):
        raise InputError(f"its labels are {sorted(names)}, but nnU-Net numbers its output 0, 1, 2... without gaps.")
    return tuple(names[label] for label in sorted(names)), None
