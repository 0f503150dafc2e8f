"""The task for muscle and fat on CT: the same measurements as for any structure, and the checks that need anatomy."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from segcert.flags import Flag
from segcert.io.hounsfield import refuse_empty
from segcert.io.volume import Volume
from segcert.tasks.body.quality import check_range, check_slice, look_outside_range
from segcert.tasks.body.schemes import relabel
from segcert.tasks.body.tissues import TISSUE_NAMES
from segcert.tasks.slab_maps import MappedSlab
from segcert.tasks.structures import StructuresTask

_CUT_TISSUES = {"fat_cut_off": ("sat",), "cut_off": TISSUE_NAMES}
_UNLIKE_TRAINING = ("not_lumbar", "hu_scale", "pixel_size", "heavy_noise", "metal", "windowed", "spectral_image")


class BodyCompositionTask(StructuresTask):
    name = "body_composition"

    @cached_property
    def _outside(self) -> list[np.ndarray]:
        return []

    def watch(self, part: MappedSlab) -> None:
        if not self.selection.is_one_level:
            self._outside.append(look_outside_range(self._scan_of(part)))

    def check(self) -> list[Flag]:
        selection, maps = self.selection, self.shown.maps
        if not selection.is_one_level:
            flag = check_range(np.concatenate(self._outside), selection.grid.z_mm[selection.indices])
            return [flag] if flag else []
        refuse_empty(maps["ct"])
        counted = selection.method == "review" or bool(selection.level and selection.level.vertebra)
        return check_slice(
            self._scan_of(self.shown),
            relabel(maps["labels"], self.class_names, TISSUE_NAMES),
            maps["doubt"] & (not self.corrected),  # A person has settled what the model doubted.
            counted=counted,
            hu_cut=bool(self.hu_ranges),
        )

    def findings(self) -> dict[str, Any]:
        findings = super().findings()
        cut = {name for flag in findings["flags"] for name in _CUT_TISSUES.get(flag.code, ())}
        for name in cut & findings["tissues"].keys():
            findings["tissues"][name].lower_bound, findings["tissues"][name].area_high_cm2 = True, None
        # The checks see what the model's own doubt does not, and the estimates come from that doubt alone.
        if any(flag.code in _UNLIKE_TRAINING and flag.serious for flag in findings["flags"]):
            for tissue in findings["tissues"].values():
                tissue.estimated_dice = tissue.dice_error = None
        return findings

    def _scan_of(self, part: MappedSlab) -> Volume:
        return Volume(part.maps["ct"], self.selection.grid.take(part.indices))
