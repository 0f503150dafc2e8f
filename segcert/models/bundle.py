"""Reads MONAI bundles: the network, its weights, its preprocessing and its class names."""

import json
import pickle
from typing import Any

import torch
import yaml
from monai.bundle import ConfigParser
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from segcert.errors import InputError
from segcert.models.foreign import ForeignRunner, Preprocessing
from segcert.models.model_files import ModelFiles
from segcert.models.network import TissueNet
from segcert.models.runner import Runner, TissueRunner
from segcert.models.spec import ModelSpec
from segcert.models.trust import TISSUE_NET, first_untrusted, transform_kind

BUNDLE_FORMAT_VERSION = 2
# segcert reads the image itself, and hands it over with a channel axis and the network's number of dimensions.
_FILE_HANDLING = frozenset({"LoadImage", "EnsureChannelFirst", "SqueezeDim", "EnsureType", "ToTensor", "SaveImage"})


def load_bundle(files: ModelFiles, device: torch.device, *, trust: bool) -> Runner:
    parser, metadata = _parse(files, trust)
    network = _network(parser, files)
    if isinstance(network, TissueNet):
        return TissueRunner(network, device)
    if (
        any(step.get("sigmoid") for step in _steps(parser, "postprocessing"))
        and len(_channel_names(metadata) or ()) > 2
    ):
        raise InputError(f"{files.config}: the model's classes are independent sigmoids, which have no single winner.")
    inferer = parser.get("inferer") or {}
    size = _build(parser, "inferer::roi_size", files) if isinstance(inferer, dict) and "roi_size" in inferer else None
    activated = any(step.get("sigmoid") or step.get("softmax") for step in _steps(parser, "postprocessing"))
    spec = ModelSpec(class_names=_channel_names(metadata), size=size, output="logits" if activated else None)
    return ForeignRunner(network, spec, device, _preprocessing(parser, files))


def load_tissue_net(files: ModelFiles) -> TissueNet:
    """The network of a bundle that `segcert train` wrote."""
    network = _network(_parse(files, trust=False)[0], files)
    if not isinstance(network, TissueNet):
        raise InputError(f"{files.config}: only bundles from `segcert train` can be fine-tuned.")
    return network


def _parse(files: ModelFiles, trust: bool) -> tuple[ConfigParser, dict[str, Any]]:
    path = files.config
    try:
        config = ConfigParser.load_config_file(path)
        path = files.metadata or path
        metadata = json.loads(path.read_bytes()) if files.metadata else {}
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot be read ({' '.join(str(error).split())}).") from error
    if not isinstance(config, dict) or not isinstance(metadata, dict):
        raise InputError(f"{files.config.parent}: a bundle's config and metadata must each be a mapping.")
    if metadata.get("segcert_format_version", 1) > BUNDLE_FORMAT_VERSION:
        raise InputError(f"{path}: this bundle was written by a later segcert. Upgrade segcert to use it.")
    if metadata.get("segcert_format_version") == 1:
        config["network_def"]["_target_"] = TISSUE_NET  # Version 1 named the network by its module of that time.
    if not trust and (culprit := first_untrusted(config)):
        raise InputError(
            f"{files.config}: names {culprit}, which is not a known network or transform and could run any code. "
            "If you trust the bundle's author, pass `trust_model` (trust_model=True in Python)."
        )
    if "bundle_root" in config:
        config["bundle_root"] = str(files.config.parents[1])
    return ConfigParser(config), metadata


def _build(parser: ConfigParser, item: str, files: ModelFiles) -> Any:
    try:
        return parser.get_parsed_content(item)
    except Exception as error:  # A config can raise whatever the things that it names raise.
        raise InputError(f"{files.config}: cannot build {item} ({str(error.__cause__ or error)[:300]}).") from error


def _network(parser: ConfigParser, files: ModelFiles) -> nn.Module:
    item = next((name for name in ("network_def", "network") if name in parser.get()), None)
    network = _build(parser, item, files) if item else None
    if not isinstance(network, nn.Module):
        raise InputError(f"{files.config}: defines no network under 'network_def'.")
    try:
        if files.weights.suffix == ".safetensors":
            state: Any = load_file(files.weights)
        else:
            state = torch.load(files.weights, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, OSError, IndexError, KeyError) as error:
        raise InputError(
            f"{files.weights}: is damaged, or holds more than tensors, and segcert never unpickles objects. "
            "Save the network's state_dict(), or use safetensors."
        ) from error
    try:
        network.load_state_dict(next((state[key] for key in ("model", "state_dict") if key in state), state))
    except (RuntimeError, TypeError) as error:
        raise InputError(f"{files.weights}: these weights do not fit the network in {files.config.name}.") from error
    return network.eval()


def _steps(parser: ConfigParser, section: str) -> list[dict[str, Any]]:
    """Every component that a section's config names directly."""
    config = parser.get(section)
    steps = config.get("transforms") if isinstance(config, dict) else config
    return [step for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []


def _preprocessing(parser: ConfigParser, files: ModelFiles) -> Preprocessing:
    if "preprocessing" not in parser.get():
        return Preprocessing([])
    built = _build(parser, "preprocessing", files)
    steps = built.flatten().transforms if hasattr(built, "flatten") else built
    if not isinstance(steps, list | tuple) or not all(hasattr(step, "keys") for step in steps):
        raise InputError(
            f"{files.config}: 'preprocessing' must be a Compose of dictionary transforms, such as Spacingd."
        )
    kept = [step for step in steps if transform_kind(type(step).__name__) not in _FILE_HANDLING]
    return Preprocessing(kept, steps[0].keys[0] if steps else "image")


def _channel_names(metadata: dict[str, Any]) -> list[str] | None:
    outputs: dict[str, dict[str, Any]] = metadata.get("network_data_format", {}).get("outputs", {})
    channels = next(iter(outputs.values()), {}).get("channel_def", {})
    names = [channels.get(str(label)) for label in range(len(channels))]
    return names if names and all(names) else None
