"""Writes a case's maps and pictures on other threads, while the model and the checks carry on."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from segcert.io.nifti import NiftiWriter, write_nifti
from segcert.report.level_picture import save_level_picture
from segcert.report.overlay_picture import draw_overlay
from segcert.report.section import Maps
from segcert.tasks.selection import Run, Selection
from segcert.tasks.slab_maps import MappedSlab
from segcert.tasks.structures import StructuresTask


class CaseFiles(ExitStack):
    """A context manager, at whose end every file is whole."""

    def __init__(self, folder: Path, selection: Selection) -> None:
        super().__init__()
        self._folder, self._selection = folder, selection
        self._writers: dict[str, NiftiWriter] = {}
        self._open_files = self.enter_context(ExitStack())
        self._pool = self.enter_context(ThreadPoolExecutor(torch.get_num_threads()))
        self._pending: list[Future] = []
        self.push(lambda error_type, *_: None if error_type else self._wait())
        if selection.scan is not None and selection.level is not None:
            self._start(save_level_picture, selection.scan, selection.level, folder / "level.png")
            if len(selection.indices) > 1 or not selection.level.view:
                self._wait()  # It reads the scan, which the model is about to do.

    def append(self, run: Run, part: MappedSlab) -> None:
        if part.indices == run.indices:
            for name, array in part.maps.items():
                self._start(write_nifti, self._folder / run.file_name(name), array, run.grid)
            return
        self._wait()
        for name, array in part.maps.items():
            if part.indices.start == run.indices.start:
                writer = NiftiWriter(self._folder / run.file_name(name), run.grid, array.dtype)
                self._writers[name] = self._open_files.enter_context(writer)
            self._start(self._writers[name].append, array)
        if part.indices.stop == run.indices.stop:
            self._wait()
            self._open_files.close()

    def draw(self, task: StructuresTask, threshold: float) -> None:
        """The overlay, where there is an image to lay it on."""
        shown, selection = task.shown, self._selection
        if "ct" in shown.maps:
            arrays: dict[str, Any] = {
                name: shown.maps[name] for name in ("labels", "mcc", "entropy", "borders", "doubt")
            }
            for label, channel in enumerate(shown.slab.channels.values(), 1):  # The model may number them otherwise.
                arrays["labels"] = np.where(channel.labels > 0, label, arrays["labels"])
            maps = Maps(
                grid=selection.grid.take(shown.indices),
                image=shown.maps["ct"],
                class_names=tuple(task.class_names),
                threshold=threshold,
                corrected=task.corrected,
                **arrays,
            )
            self._start(draw_overlay, maps, self._folder / "overlay.png", index=0, layers=True)

    def _start(self, function: Any, *arguments: Any, **options: Any) -> None:
        self._pending.append(self._pool.submit(function, *arguments, **options))

    def _wait(self) -> None:
        while self._pending:
            self._pending.pop().result()
