"""Reads a bundle. One from `segcert train` needs no MONAI; any other is handed to `monai_bundle`."""

import json
from pathlib import Path
from typing import Any

from segcert.errors import InputError
from segcert.models.metadata import read_metadata
from segcert.models.model_files import ModelFiles
from segcert.models.network import TissueNet
from segcert.models.runner import Runner
from segcert.models.state_dict import read_weights
from segcert.models.tissue_runner import TissueRunner

TISSUE_NET = "segcert.models.TissueNet"
_TISSUE_NET_OF_VERSION_1 = "segcert.inference.network.TissueNet"


def load_bundle(files: ModelFiles, *, trust: bool) -> Runner:
    metadata, config = read_metadata(files.metadata), _read_config(files.config)
    runner: Runner
    if network := _tissue_net(config, files):
        runner = TissueRunner(network, metadata.channel_names())
    else:
        from segcert.models.monai_bundle import load_monai_bundle

        runner = load_monai_bundle(config, files, metadata, trust=trust)
    runner.task = metadata.segcert_task
    return runner


def load_tissue_net(files: ModelFiles) -> TissueNet:
    """The network of a bundle that `segcert train` wrote."""
    if files.kind == "bundle":
        read_metadata(files.metadata)
        if network := _tissue_net(_read_config(files.config), files):
            return network
    raise InputError(f"{files.config}: only bundles from `segcert train` can be fine-tuned.")


def _read_config(path: Path) -> dict[str, Any]:
    try:
        if path.suffix == ".json":
            config = json.loads(path.read_bytes())
        else:
            from monai.bundle import ConfigParser

            config = ConfigParser.load_config_file(path)
    except Exception as error:  # MONAI passes on whatever its YAML library raises.
        raise InputError(f"{path}: cannot be read ({' '.join(str(error).split())}).") from error
    if not isinstance(config, dict):
        raise InputError(f"{path}: a bundle's config must be a mapping.")
    return config


def _tissue_net(config: dict[str, Any], files: ModelFiles) -> TissueNet | None:
    arguments = config.get("network_def")
    if not isinstance(arguments, dict) or arguments.get("_target_") not in (TISSUE_NET, _TISSUE_NET_OF_VERSION_1):
        return None
    state = read_weights(files.weights[0])
    try:
        return TissueNet(**{key: value for key, value in arguments.items() if key != "_target_"}, state=state).eval()
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"{files.weights[0]}: these weights do not fit the network in {files.config.name}.") from error
