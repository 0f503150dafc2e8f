"""Loads a MONAI bundle so that it gives the labels that MONAI gives, or says which part stands in the way."""

import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

from monai import inferers, transforms
from monai.utils import ensure_tuple, ensure_tuple_rep
from torch import nn

from segcert.errors import InputError
from segcert.models.bundle_config import BundleConfig
from segcert.models.described import default_inferer
from segcert.models.foreign import ForeignModel, ForeignRunner
from segcert.models.metadata import BundleMetadata
from segcert.models.model_files import ModelFiles
from segcert.models.outputs import first_convolution, meaning_of, try_network
from segcert.models.postprocessing import read_postprocessing
from segcert.models.preprocessing import Preprocessing
from segcert.models.state_dict import read_weights
from segcert.models.trust import first_untrusted


def load_monai_bundle(
    content: dict[str, Any], files: ModelFiles, metadata: BundleMetadata, *, trust: bool
) -> ForeignRunner:
    if not trust and (culprit := first_untrusted(content)):
        raise InputError(
            f"{files.config}: names {culprit}, which is not a known network or transform and could run any code. "
            "If you trust the bundle's author, give `trust_model`."
        )
    with _own_scripts(files.config.parents[1].resolve() if trust else None):
        config = BundleConfig(content, files.config)
        network, inferer = _network(config, files), _inferer(config)
        first, size = first_convolution(network), _window_size(inferer)
        dims = len(size) if size else len(first.kernel_size) if first else 3
        by_slice = dims == 2 and not isinstance(inferer, inferers.SliceInferer)
        steps = config.preprocessing()
        post = read_postprocessing(config.postprocessing(), saves_resampled=config.saves_resampled)
        channels = first.in_channels if first else metadata.input_channels
        side = getattr(inferer, "roi_size", 96)
        trial = try_network(network, post, channels, dims, size or ensure_tuple_rep(side, dims))
    copies = prod(step.repeater.repeats for step in steps if isinstance(step, transforms.RepeatChanneld))
    model = ForeignModel(
        network=network,
        input_channels=max(channels // copies, 1),
        by_slice=by_slice,
        preprocessing=_preprocessing(steps, by_slice),
        inferer=(lambda _: inferer) if inferer else partial(default_inferer, None),
        postprocessing=post,
        meaning=meaning_of(trial, post, metadata.channel_names(post.key), None, False),
        as_loaded=True,
    )
    if len(keys := model.preprocessing.input_keys) not in (1, model.input_channels):
        raise InputError(f"{files.config}: joins {', '.join(keys)} for a network with {channels} input channels.")
    return ForeignRunner(model)


@contextmanager
def _own_scripts(root: Path | None) -> Iterator[None]:
    """Lets the config import from the bundle's folder. Most bundles call their package `scripts`."""

    def loaded() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "scripts"}

    if root is None:
        yield
        return
    others = loaded()
    sys.path.insert(0, str(root))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(root))
        if others:
            loaded()
            sys.modules.update(others)


def _network(config: BundleConfig, files: ModelFiles) -> nn.Module:
    item = config.part("network", "network", "network_def")
    network = config.build(item) if item else None
    if not isinstance(network, nn.Module):
        raise InputError(f"{files.config}: defines no network under 'network_def'.")
    for module, path, key, strict in _checkpoints(config, files, network):
        try:
            missing = module.load_state_dict(read_weights(path, key), strict=strict).missing_keys
        except (RuntimeError, TypeError):
            missing = ["all"]
        if missing:
            raise InputError(f"{path}: these weights do not fit the network in {files.config.name}.")
    return network.eval()


def _checkpoints(
    config: BundleConfig, files: ModelFiles, network: nn.Module
) -> list[tuple[nn.Module, Path, str | None, bool]]:
    """Each module to load, its file, its key there, and whether other weights beside its own are an error."""
    found: list[tuple[nn.Module, Path, str | None, bool]] = []
    for loader in config.of_kind("CheckpointLoader"):
        path = (config.root / config.build(f"{loader}::load_path")).resolve()
        if path not in [weights.resolve() for weights in files.weights]:
            raise InputError(
                f"{files.config}: loads {path.name}, which is not a checkpoint in the bundle's models folder."
            )
        strict = config.get(f"{loader}::strict", True) is True
        modules = config.build(f"{loader}::load_dict").items()
        found += [(module, path, key, strict) for key, module in modules if module in list(network.modules())]
    loaded = [id(weights) for module, *_ in found for weights in module.parameters()]
    if found and sorted(loaded) != sorted(map(id, network.parameters())):
        raise InputError(f"{files.config}: its CheckpointLoaders must load each of the network's weights just once.")
    if found:
        return found
    names = list(dict.fromkeys(path.stem for path in files.weights))
    if len(names) > 1 and (names[0] != "model" or config.mentions("load_state_dict") or config.mentions("torch.load")):
        raise InputError(f"{files.config}: no CheckpointLoader says which of {', '.join(names)} to load. Add one.")
    return [(network, files.weights[0], None, True)]


def _inferer(config: BundleConfig) -> Any:
    item = config.part("inferer", "inferer", kind="Inferer")
    if item is None:
        return inferers.SimpleInferer() if config.evaluator else None
    inferer = config.build(item)
    if isinstance(inferer, inferers.SlidingWindowInferer):
        inferer.device = inferer.sw_device = inferer.cpu_thresh = inferer.roi_weight_map = None
        inferer.progress = False
    if isinstance(inferer, inferers.SliceInferer) and len(inferer.orig_roi_size) == 1:
        inferer.orig_roi_size *= 2
    return inferer


def _window_size(inferer: Any) -> Sequence[int] | None:
    """The size that the network sees, if the inferer gives one for each axis."""
    size = ensure_tuple(getattr(inferer, "orig_roi_size", getattr(inferer, "roi_size", ())))
    return size if len(size) > 1 else None


def _preprocessing(steps: list[Any], by_slice: bool) -> Preprocessing:
    """segcert hands the image over with a channel axis and the network's number of dimensions."""
    done = (transforms.Identityd, transforms.EnsureChannelFirstd, *[transforms.SqueezeDimd] * by_slice)
    kept = [step for step in steps if not isinstance(step, done)]
    loaded = steps[0].keys if steps else ("image",)
    key = "image" if "image" in loaded else loaded[0]
    for step in steps:
        if isinstance(step, transforms.ConcatItemsd) and len(set(step.keys)) > 1:
            return Preprocessing(kept, tuple(map(str, step.keys)), step.name)
    return Preprocessing(kept, (key,), key)
