"""Finds in a MONAI bundle's config what its evaluator would use, and builds only that."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from monai import transforms
from monai.bundle import ConfigParser

from segcert.errors import InputError
from segcert.models.preprocessing import refusal
from segcert.models.trust import transform_kind

# With these, `LoadImaged` gives other voxels or other axes than the file's own.
_READER_DEFAULTS = {
    "reverse_indexing": False,
    "as_closest_canonical": False,
    "affine_lps_to_ras": True,
    "swap_ij": True,
    "index_order": "F",
    "converter": None,
}
_POSTPROCESSING = frozenset({"Activations", "AsDiscrete", "Invert"})


class BundleConfig:
    """A config whose items are named by their ids, such as `evaluator::inferer`. It reads and writes no image."""

    def __init__(self, config: dict[str, Any], path: Path) -> None:
        self.path, self.root = path, path.parents[1].resolve()
        self._parser = ConfigParser({**config, "bundle_root": str(self.root)})
        try:
            self._parser.resolve_macro_and_relative_ids()
        except Exception as error:  # A macro can name any file.
            raise refusal(f"{path}: cannot be read", error) from error
        self._config = self._parser.get()
        self.saves_resampled = False
        for item, target in list(_components(self._config, "")):
            if transform_kind(target) in ("LoadImage", "SaveImage") and (
                "." not in target or target.startswith("monai.")
            ):
                self._leave_out(item)
        if "device" in config:
            self._parser["device"] = torch.device("cpu")  # The runner moves the network.
        self.evaluator = self._evaluator()

    def get(self, item: str, default: Any = None) -> Any:
        return self._parser.get(found, default) if (found := self.follow(item)) else default

    def follow(self, item: str) -> str | None:
        """The id at which `item` is written out, following references on the way; None if there is no such item."""
        found, rest = "", item.split("::")
        for _ in range(100):
            value = self._parser.get(found)
            if isinstance(value, str) and value.startswith("@"):
                found, rest = "", value[1:].replace("#", "::").split("::") + rest
            elif not rest:
                return None if value is None else found
            elif isinstance(value, dict | list):
                found = f"{found}::{rest.pop(0)}".removeprefix("::")
            else:
                return None
        raise InputError(f"{self.path}: the references of {item} go round in a circle.")

    def build(self, item: str) -> Any:
        try:
            return self._parser.get_parsed_content(item)
        except Exception as error:  # A config can raise whatever the things that it names raise.
            raise refusal(f"{self.path}: cannot build {item}", error) from error

    def of_kind(self, ending: str, within: str = "") -> list[str]:
        """The components whose class is of a kind, or has a name with that ending, and that are not disabled."""
        return [
            item
            for item, target in _components(self._parser.get(within), within)
            if transform_kind(target).endswith(ending) and self._enabled(item)
        ]

    def part(self, name: str, *usual: str, kind: str | None = None) -> str | None:
        """What the evaluator has under `name`; without one, the first usual item, or else the only one of a kind."""
        if self.evaluator:
            return self.follow(f"{self.evaluator}::{name}")
        return next(filter(None, map(self.follow, usual)), None) or self._only(self.of_kind(kind) if kind else [], name)

    def preprocessing(self) -> list[Any]:
        datasets = (f"{self.evaluator}::val_data_loader::dataset", "dataloader::dataset", "dataset")
        chain = [f"{dataset}::transform" for dataset in datasets] + ["preprocessing"]
        item = next(filter(None, map(self.follow, chain)), None)
        item = item or self._only(self._chains(postprocessing=False), "preprocessing")
        if item is None and not self.evaluator and (self.follow("run") or self.follow("evaluating")):
            raise InputError(f"{self.path}: its own code prepares the images, so segcert cannot tell how.")
        return self._steps(item)

    def postprocessing(self) -> list[Any]:
        item = self.part("postprocessing", "postprocessing")
        return self._steps(
            item or (None if self.evaluator else self._only(self._chains(postprocessing=True), "postprocessing"))
        )

    def mentions(self, text: str) -> bool:
        return text in json.dumps(self._config, default=str)

    def _leave_out(self, item: str) -> None:
        """A reader or writer is never built: its arguments can name any class, or a package that is not installed."""
        step = self._parser[item]
        if odd := [name for name, usual in _READER_DEFAULTS.items() if self.get(f"{item}::{name}", usual) != usual]:
            raise InputError(f"{self.path}: {step['_target_']} sets {odd[0]}, but segcert reads the image itself.")
        self.saves_resampled |= self.get(f"{item}::resample") is True
        self._parser[item] = {"_target_": "Identityd", "keys": step.get("keys", "image")}

    def _evaluator(self) -> str | None:
        item = self.follow("evaluator") or self._only(self.of_kind("Evaluator"), "evaluator")
        if item is None:
            return None
        target = str(self.get(f"{item}::_target_", self.get(item)))
        if target not in ("SupervisedEvaluator", "monai.engines.SupervisedEvaluator"):
            raise InputError(f"{self.path}: its evaluator is {target[:60]}; segcert runs only a SupervisedEvaluator's.")
        for name in ("prepare_batch", "iteration_update"):
            if self.follow(f"{item}::{name}"):
                raise InputError(f"{self.path}: its evaluator has its own {name}, which segcert cannot run.")
        if self.of_kind("PostProcessing"):
            raise InputError(
                f"{self.path}: segcert cannot run a PostProcessing handler. Give its steps to the evaluator."
            )
        return item

    def _enabled(self, item: str) -> bool:
        disabled = self._parser.get(f"{item}::_disabled_", False)
        if isinstance(disabled, str) and disabled.startswith(("$", "@")):
            disabled = self.build(f"{item}::_disabled_")
        return str(disabled).strip().lower() != "true"

    def _chains(self, *, postprocessing: bool) -> list[str]:
        """The top-level items that hold transforms of one sort, and are no part of another such item."""
        parts = {
            name: set(re.findall(r"@(\w+)", json.dumps(value, default=str))) - {name}
            for name, value in self._config.items()
            if any(
                self.follow(f"{item}::keys") or self.follow(f"{item}::transforms") for item in self.of_kind("", name)
            )
            and name != self.evaluator
        }
        late = {name for name in parts if any(self.of_kind(kind, name) for kind in _POSTPROCESSING)}
        late |= {name for name in parts if parts[name] & late or name == "postprocessing"}
        chains = [name for name in parts if (name in late) == postprocessing]
        return [name for name in chains if not any(name in parts[other] for other in chains)]

    def _only(self, items: list[str], what: str) -> str | None:
        if len(items) > 1:
            raise InputError(f"{self.path}: {' and '.join(items)} could each be the {what}. Name one '{what}'.")
        return items[0] if items else None

    def _steps(self, item: str | None) -> list[Any]:
        return [] if item is None else list(self._flattened(self.build(item), item))

    def _flattened(self, built: Any, item: str) -> Iterator[Any]:
        plain = type(built) is transforms.Compose and built.lazy is False
        if plain or isinstance(built, list | tuple):
            for step in built.transforms if plain else built:
                yield from self._flattened(step, item)
        elif isinstance(built, transforms.MapTransform) and not isinstance(built, transforms.Randomizable):
            yield built
        elif built is not None:
            raise InputError(
                f"{self.path}: {item} has {type(built).__name__}, which is random, lazy, or not a dictionary transform "
                "such as Spacingd. segcert cannot undo it."
            )


def _components(value: Any, item: str) -> Iterator[tuple[str, str]]:
    """The id and target of everything with a `_target_` in `value`."""
    if isinstance(value, dict) and isinstance(value.get("_target_"), str):
        yield item, value["_target_"]
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from _components(inner, f"{item}::{key}".removeprefix("::"))
