"""Which files make up a model. Imports no torch, so that a run can be planned before anything is loaded."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from segcert.errors import InputError

BUNDLED_MODEL = Path(__file__).parents[1] / "bundle"


@dataclass(frozen=True)
class ModelFiles:
    """A MONAI bundle's config, metadata and weights, or an ONNX file and the YAML that describes it."""

    name: str
    weights: Path
    config: Path
    metadata: Path | None = None

    @property
    def is_onnx(self) -> bool:
        return self.weights.suffix.lower() == ".onnx"

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for path in filter(None, (self.weights, self.config, self.metadata)):
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest()


def find_model(path: str | Path | None) -> ModelFiles:
    """The files of the model at `path`, or of the bundled one."""
    name = "segcert-l3" if path is None else Path(path).resolve().name
    path = BUNDLED_MODEL if path is None else Path(path)
    if not path.exists():
        raise InputError(f"{path}: there is no such model. Give a MONAI bundle's folder or an .onnx file.")
    if path.is_dir():
        config = _first(path / "configs" / "inference", (".json", ".yaml", ".yml"), "A MONAI bundle needs one.")
        weights = _first(path / "models" / "model", (".safetensors", ".pt"), "A MONAI bundle keeps its weights there.")
        metadata = path / "configs" / "metadata.json"
        return ModelFiles(name, weights, config, metadata if metadata.is_file() else None)
    if path.suffix.lower() == ".onnx":
        advice = "Write one with the model's window, spacing and class_names."
        return ModelFiles(name, path, _first(path.with_suffix(""), (".yaml", ".yml"), advice))
    raise InputError(f"{path}: not a model that segcert can run. Give a MONAI bundle's folder or an .onnx file.")


def model_sha256(path: str | Path | None) -> str:
    return find_model(path).sha256()


def _first(stem: Path, suffixes: tuple[str, ...], advice: str) -> Path:
    for suffix in suffixes:
        if (path := stem.with_name(stem.name + suffix)).is_file():
            return path
    raise InputError(f"There is no {stem}{' or '.join(suffixes)}. {advice}")
