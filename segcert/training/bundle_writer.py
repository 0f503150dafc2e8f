"""Writes a trained `TissueNet` as a MONAI bundle."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from segcert import __version__
from segcert.models.bundle import BUNDLE_FORMAT_VERSION
from segcert.models.network import TissueNet
from segcert.models.trust import TISSUE_NET
from segcert.tasks.body.tissues import TISSUE_NAMES

_SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"


def write_bundle(folder: Path, network: TissueNet, training: dict[str, Any]) -> None:
    """Writes the weights last and in one move, so that a folder with weights is a whole bundle."""
    config = {"network_def": {"_target_": TISSUE_NET, **network.arguments}}
    for name in ("configs", "models"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, content in (("inference", config), ("metadata", _metadata(training))):
        (folder / "configs" / f"{name}.json").write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    partial = folder / "models" / "model.partial"
    torch.save({name: tensor.cpu() for name, tensor in network.state_dict().items()}, partial)
    partial.replace(partial.with_suffix(".pt"))


def _metadata(training: dict[str, Any]) -> dict[str, Any]:
    image = {
        "type": "image",
        "spatial_shape": ["*", "*"],
        "dtype": "float32",
        "value_range": [],
        "is_patch_data": False,
    }
    hounsfield = {"format": "hounsfield", "modality": "CT", "num_channels": 1, "channel_def": {"0": "image"}}
    logits = {"format": "segmentation", "num_channels": len(TISSUE_NAMES), "channel_def": dict(enumerate(TISSUE_NAMES))}
    return {
        "schema": _SCHEMA,
        "version": __version__,
        "segcert_format_version": BUNDLE_FORMAT_VERSION,
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": {"segcert": __version__},
        "name": "Muscle and fat on lumbar CT",
        "task": "Segment muscle and visceral, subcutaneous and intermuscular fat on an axial lumbar CT slice",
        "description": "Gives logits for a slice that is cropped to the body, front up, with pixels of 0.6 to 1.1 mm.",
        "authors": "Trained with segcert",
        "copyright": "Held by whoever trained it",
        "intended_use": "Research only. Not a medical device.",
        "network_data_format": {"inputs": {"image": image | hounsfield}, "outputs": {"pred": image | logits}},
        "training": training,
    }
