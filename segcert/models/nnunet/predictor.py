"""Runs an nnU-Net model as nnUNetv2_predict does."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.volume import Stack, Volume
from segcert.models.model_files import ModelFiles
from segcert.models.nnunet.checkpoint import Checkpoint, read_checkpoint
from segcert.models.nnunet.export import Blend, Export
from segcert.models.nnunet.folds import load_networks
from segcert.models.nnunet.plans import Plans, read_plans
from segcert.models.nnunet.readers import Axes, reader_axes
from segcert.models.nnunet.tiles import SlidingWindow
from segcert.models.runner import Piece, Runner, as_tensor, even_run_around
from segcert.models.views import View

logger = logging.getLogger(__name__)

# Three whole bodies at 0.8 mm. A header in the wrong unit asks for far more.
_MAX_NETWORK_VOXELS = 3e9


def load_nnunet(files: ModelFiles) -> Runner:
    if find_spec("nnunetv2") is None:
        raise InputError(
            f"{files.config.parent}: an nnU-Net model needs nnU-Net's packages. "
            'In segcert\'s folder, run: pip install ".[nnunet]"'
        )
    first, *others = checkpoints = [read_checkpoint(path) for path in files.weights]
    for other in others:
        if (other.trainer, other.configuration) != (first.trainer, first.configuration):
            raise InputError(
                f"{other.path}: was trained by {other.trainer} as {other.configuration}, but {first.path.parent.name} "
                f"by {first.trainer} as {first.configuration}. Keep only one model's folds in the folder."
            )
    if unfinished := [path.parent.name for path in files.weights if path.stem != "checkpoint_final"]:
        logger.warning("%s has no final checkpoint in %s, so the best one is used.", files.name, ", ".join(unfinished))
    assert files.metadata is not None
    return NnunetRunner(read_plans(files.config, files.metadata, first.configuration), checkpoints)


class NnunetRunner(Runner):
    """nnU-Net's preprocessing of the whole image, then its sliding window and export a few slices at a time."""

    def __init__(self, plans: Plans, checkpoints: Sequence[Checkpoint]) -> None:
        self._plans, self._mirror_axes = plans, checkpoints[0].mirror_axes
        self._networks = load_networks(plans, checkpoints)
        self.class_names, self.input_channels = plans.class_names, plans.input_channels
        self.overlapping, self.paint = plans.paint is not None, plans.paint

    def run(self, scans: Sequence[Stack], slabs: Sequence[range], device: torch.device, view: View) -> Iterator[Piece]:
        plans, run = self._plans, even_run_around(scans[0], slabs[0].start)
        part = run if len(run) < scans[0].grid.shape[0] else None  # Reading all slices makes no copy.
        scan = scans[0].read(part)
        window, blends = self._prepared([scan, *(other.read(part) for other in scans[1:])])
        export = Export(blends, scan.grid.shape, regions=self.overlapping, half=plans.exports_half, device=device)
        slabs = [range(slab.start - run.start, slab.stop - run.start) for slab in slabs]
        wanted = blends[0].sources(range(slabs[0].start, slabs[-1].stop))
        networks = [network.to(device) for network in self._networks]
        finished = zip(wanted, window.layers(networks, plans.output_channels, wanted, device), strict=True)
        folds: dict[int, torch.Tensor] = {}
        means: dict[int, torch.Tensor] = {}
        for slab in slabs:
            if sources := blends[0].sources(slab):
                folds, means = ({at: held[at] for at in sources if at in held} for held in (folds, means))
                while sources[-1] not in folds:
                    at, folds[at] = next(finished)
                    means[at] = _mean_of(folds[at])
            members = _members(export, folds, len(networks), plans.output_channels, slab)
            scores = export.slab(means, plans.output_channels, slab)
            yield Piece(scan.read(slab), scores, logits=True, members=members, flags=self._flags(scan))

    def _prepared(self, channels: Sequence[Volume]) -> tuple[SlidingWindow, list[Blend]]:
        """The window over the preprocessed image, and the way back along the scan's slices, rows and columns."""
        manager, configuration = self._plans.manager, self._plans.configuration
        as_read = reader_axes(self._plans.reader, channels[0].grid)
        axes = as_read.transposed(manager.transpose_forward)
        spacing = [axes.spacing[0], *configuration.spacing][-3:]
        _check_size(axes.from_stored(channels[0].voxels).shape, axes, spacing)
        try:
            # The array is not named here, so that it is freed as soon as nnU-Net has made its own copy.
            image, _, found = configuration.preprocessor_class(verbose=False).run_case_npy(
                np.stack([as_tensor(as_read.from_stored(channel.voxels)).numpy() for channel in channels]),
                None,
                {"spacing": list(as_read.spacing)},
                manager,
                configuration,
                self._plans.dataset,
            )
        except (ArithmeticError, AssertionError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"nnU-Net cannot preprocess this image as its plans.json says: {error}") from error
        resample = partial(configuration.resampling_fn_probabilities, current_spacing=spacing, new_spacing=axes.spacing)
        blends = []
        for axis, size in enumerate(image.shape[1:]):
            blend = Blend.traced(resample, axis, size, range(*found["bbox_used_for_cropping"][axis]))
            if len(blend.positions) != len(blend.span):
                raise InputError("The model's plans.json resamples the image, but not the logits. nnU-Net needs both.")
            blends.append(blend.reversed(size, found["shape_before_cropping"][axis]) if axes.backward[axis] else blend)
        tensor = torch.as_tensor(image, dtype=torch.float32)
        return SlidingWindow(tensor, axes, configuration.patch_size), axes.in_stored_order(blends)

    def _flags(self, scan: Volume) -> tuple[Flag, ...]:
        mirrors_all = len(self._mirror_axes) == len(self._plans.configuration.patch_size)
        if scan.info.series_uid is None or self._plans.reader.endswith("WithReorient") or mirrors_all:
            return ()
        message = (
            "The model takes voxels in the order of its training files, and was not trained on mirrored copies. It got "
            "this DICOM series as SimpleITK stacks it. If those files were made otherwise, convert it in the same way."
        )
        return (Flag("axis_order_assumed", message),)


def _mean_of(folds: torch.Tensor) -> torch.Tensor:
    """Summed in turn and in float16, like nnU-Net's."""
    return sum(folds[1:], folds[0]) / len(folds) if len(folds) > 1 else folds[0]


def _members(
    export: Export, layers: dict[int, torch.Tensor], folds: int, classes: int, slab: range
) -> Iterator[torch.Tensor]:
    for fold in range(folds if folds > 1 else 0):
        yield export.slab({at: layer[fold] for at, layer in layers.items()}, classes, slab)


def _check_size(shape: Sequence[int], axes: Axes, spacing: Sequence[float]) -> None:
    sizes = np.round(np.multiply(shape, axes.spacing) / spacing)
    if sizes.min() < 1 or sizes.prod() > _MAX_NETWORK_VOXELS:
        size, voxel, own = (" x ".join(f"{one:g}" for one in values) for values in (sizes, spacing, axes.spacing))
        raise InputError(
            f"At the model's {voxel} mm the image would have {size} voxels. Give a whole image, and check the voxel "
            f"size in its header, which is {own} mm."
        )
