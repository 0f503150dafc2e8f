from dataclasses import replace
from functools import cache

import numpy as np

from segcert.tasks.body.level import find_level
from segcert.training.phantom_scan import make_phantom_scan


@cache
def phantom():
    return make_phantom_scan()


@cache
def phantom_level():
    return find_level(phantom())


def head_down(scan):
    return replace(scan, voxels=scan.voxels[::-1])


def between(scan, low, high):
    return scan.read(np.flatnonzero((scan.grid.z_mm >= low) & (scan.grid.z_mm <= high)))


def serious_codes(found):
    return [flag.code for flag in getattr(found, "flags", found) if flag.serious]


class Watched:
    """A stack that repeats the slices of `scan` at other heights, and records what is decoded."""

    def __init__(self, scan, z_mm):
        self.scan, self.info, self.reads = scan, scan.info, []
        self.sources = np.abs(np.asarray(z_mm)[:, None] - scan.grid.z_mm).argmin(1)
        origins = scan.grid.origins_lps[self.sources]
        origins[:, 2] = z_mm
        self.grid = replace(scan.grid, origins_lps=origins)

    def read(self, indices):
        self.reads.append(len(indices))
        return replace(self.scan, voxels=self.scan.voxels[self.sources[indices]], grid=self.grid.take(indices))
