"""Times the L3 finder and its picture against decoding the whole series, and measures its peak memory.

    python scripts/benchmark_level.py [SERIES...]

With no series it writes one of 1,000 slices of 512 × 512, half a millimetre apart, from the phantom.
"""

from __future__ import annotations

import argparse
import tempfile
import time
import tracemalloc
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

    def timed(step: Callable[[], object]) -> str:
        """The median of five calls."""
        seconds = []
        for _ in range(5):
            start = np.array([time.perf_counter(), time.process_time()])
            step()
            seconds.append([time.perf_counter(), time.process_time()] - start)
        return "{:.3f} s ({:.3f} s of CPU)".format(*np.median(seconds, 0))

    stack = open_scan(series)
    tracemalloc.start()
    level = find_level(stack)
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    decoded = stack.read()
    print(f"{series.name}: {stack.grid.shape[0]} slices, L3 at z = {level.z_mm:g} mm")
    print(f"  finder, with decoding  {timed(lambda: find_level(stack))}, {peak_mb:.0f} MB of arrays at most")
    print(f"  finder alone           {timed(lambda: find_level(decoded))}")
    print(f"  decoding every slice   {timed(stack.read)}")
    with tempfile.TemporaryDirectory() as folder:
        print(f"  level.png              {timed(lambda: save_level_picture(stack, level, Path(folder, 'level.png')))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("series", type=Path, nargs="*")
    given = parser.parse_args().series
    with tempfile.TemporaryDirectory() as folder:
        if not given:
            given = [Path(folder, "phantom")]
            write_long_series(given[0])
        for series in given:
            measure(series)


if __name__ == "__main__":
    main()
