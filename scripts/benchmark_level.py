"""Times the L3 finder against decoding the whole series, in CPU seconds, and measures its peak memory.

    OMP_NUM_THREADS=1 python scripts/benchmark_level.py [SERIES...]

With no series it writes one of 1,000 slices of 512 × 512, half a millimetre apart, from the phantom.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np


def write_long_series(folder: Path) -> None:
    from segcert.io.dicom.series import write_dicom_series
    from segcert.io.volume import Grid, Volume
    from segcert.training.phantom_scan import make_phantom_scan

    phantom = make_phantom_scan()
    grid = Grid.axial((1000, 512, 512), (0.5, 1, 1), first_z_mm=-250)
    nearest = np.abs(grid.z_mm[:, None] - phantom.grid.z_mm).argmin(1)
    voxels = np.pad(phantom.voxels, ((0, 0), (64, 64), (64, 64)), constant_values=-1000)[nearest]
    write_dicom_series(Volume(voxels, grid), folder)


def measure(series: Path) -> None:
    from segcert.report.level_picture import save_level_picture
    from segcert.tasks.body.level import find_level
    from segcert.tasks.body.scan import open_scan

    def timed(step: Callable[[], object]) -> tuple[float, object]:
        start = time.process_time()
        result = step()
        return time.process_time() - start, result

    stack = open_scan(series)
    first, _ = timed(lambda: find_level(stack))
    again, level = timed(lambda: find_level(stack))
    with tempfile.TemporaryDirectory() as folder:
        drawing, _ = timed(lambda: save_level_picture(stack, level, Path(folder, "level.png")))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    decoding, _ = timed(stack.read)
    print(
        f"{series.name}: {stack.grid.shape[0]} slices, L3 at z = {level.z_mm:g} mm. Finder {first:.2f} s, "
        f"then {again:.2f} s ({again / decoding:.1f} times decoding it all); level.png {drawing:.2f} s; "
        f"peak memory of the process {peak_mb:.0f} MB"
    )


def in_own_process(step: Callable[[Path], None], path: Path) -> None:
    """So that one step's memory is not counted in the next one's peak."""
    process = multiprocessing.get_context("spawn").Process(target=step, args=(path,))
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(process.exitcode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("series", type=Path, nargs="*")
    given = parser.parse_args().series
    with tempfile.TemporaryDirectory() as folder:
        if not given:
            given = [Path(folder, "phantom")]
            in_own_process(write_long_series, given[0])
        for series in given:
            in_own_process(measure, series)


if __name__ == "__main__":
    main()
