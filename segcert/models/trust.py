"""Decides whether a bundle's config can be used without running its author's code."""

from collections.abc import Iterator
from typing import Any

from monai import inferers, transforms
from monai.networks import nets

# Networks that fetch or unpickle pretrained weights when built are left out.
_NETWORKS = frozenset(
    {"AttentionUnet", "BasicUNet", "BasicUNetPlusPlus", "DynUNet", "HighResNet", "SegResNet", "SegResNetDS"}
    | {"SwinUNETR", "UNet", "UNETR", "VNet"}
)
# Transforms that neither call something by name nor write files when segcert runs them.
_TRANSFORMS = frozenset(
    {"Activations", "AsDiscrete", "BorderPad", "CastToType", "CenterSpatialCrop", "ClipIntensityPercentiles"}
    | {"Compose", "CropForeground", "DivisiblePad", "EnsureChannelFirst", "EnsureType", "Flip", "GaussianSmooth"}
    | {"Identity", "Invert", "KeepLargestConnectedComponent", "LoadImage", "NormalizeIntensity", "Orientation"}
    | {"RepeatChannel", "Resize", "ResizeWithPadOrCrop", "Rotate90", "SaveImage", "ScaleIntensity"}
    | {"ScaleIntensityRange", "ScaleIntensityRangePercentiles", "ShiftIntensity", "Spacing", "SpatialPad"}
    | {"SqueezeDim", "ThresholdIntensity", "ToTensor", "Transpose"}
    | {"ConcatItems", "CopyItems", "DeleteItems", "FillHoles", "LabelFilter", "RemoveSmallObjects", "SpatialCrop"}
)
_INFERERS = frozenset({"SimpleInferer", "SliceInferer", "SlidingWindowInferer"})
_OWN_TRANSFORMS = frozenset({"segcert.transforms.CertaintyMapsd", "segcert.transforms.Bordersd"})
# segcert reads from these which weights and steps to use. Should a config have one built, it only stores its arguments.
_NEVER_BUILT = frozenset(
    f"{prefix}{name}"
    for module, names in (
        ("monai.data.", ("Dataset", "DataLoader")),
        ("monai.engines.", ("SupervisedEvaluator",)),
        ("monai.handlers.", ("CheckpointLoader", "StatsHandler")),
    )
    for name in names
    for prefix in ("", module)
)
_MAX_ITEMS = 100_000


def transform_kind(target: str) -> str:
    """`Spacing` for `monai.transforms.Spacingd`, `SpacingD` and `SpacingDict`."""
    name = target.rpartition(".")[2]
    stems = (name.removesuffix(end) for end in ("Dict", "D", "d") if name.endswith(end))
    return next((stem for stem in stems if hasattr(transforms, f"{stem}Dict")), name)


def first_untrusted(config: Any) -> str | None:
    """The first thing in `config` that could run code, or None."""
    for count, (key, value) in enumerate(_walk(config)):
        if count > _MAX_ITEMS:
            return f"more than {_MAX_ITEMS} items"
        # A key that holds a path, or starts with +, changes another item after this check has seen it.
        if key == "_mode_" or any(mark in key for mark in ("::", "#", "+")):
            return f"the key {key!r}"
        if key == "_target_" and not _is_known(value):
            return repr(value)
        if isinstance(value, str) and value.lstrip().startswith(("$", "%")):
            return f"the expression {value[:60]!r}"
    return None


def _is_known(target: Any) -> bool:
    if not isinstance(target, str):
        return False
    if target in _OWN_TRANSFORMS or target in _NEVER_BUILT:
        return True
    module, _, name = target.rpartition(".")
    for home, known in (
        (nets, name in _NETWORKS),
        (transforms, transform_kind(name) in _TRANSFORMS),
        (inferers, name in _INFERERS),
    ):
        if known and hasattr(home, name):
            return module in ("", home.__name__, getattr(home, name).__module__)
    return False


def _walk(config: Any) -> Iterator[tuple[str, Any]]:
    pending = [("", config)]
    while pending:
        key, value = pending.pop()
        yield key, value
        if isinstance(value, dict):
            pending.extend((str(name), item) for name, item in reversed(value.items()))
        elif isinstance(value, list):
            pending.extend(("", item) for item in reversed(value))
