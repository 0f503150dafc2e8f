"""A procedural CT scan from the lung bases to the pelvis, for the demo and for tests of the L3 finder."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from segcert.io.volume import Grid, ScanInfo, Volume
from segcert.training.canvas import BONE, CAVITY, MUSCLE_COMPARTMENT, OUTSIDE
from segcert.training.fields import blur, scanner_noise
from segcert.training.phantom import make_phantom
from segcert.training.phantom_scan_bones import Skeleton

_SIZE, _PIXEL_MM, _STEP_MM = 384, 1.0, 3.0
_Z_MM = np.arange(-135, 181, _STEP_MM)
_MUSCLE_HU, _FAT_HU, _LIVER_HU, _LUNG_HU = 50, -100, 105, -840
_DISC_HU, _CANAL_HU, _MARROW_HU, _CORTEX_HU = 85, 20, 170, 620


def make_phantom_scan(seed: int = 0) -> Volume:
    """A healthy adult in int16 Hounsfield units, with the middle of L3 at z = 0.

    The soft tissue around L3 is that of `make_phantom(seed)`. Bones, liver, spleen and lungs are drawn in 3D.
    """
    phantom = make_phantom(seed, size=_SIZE, pixel_mm=_PIXEL_MM)
    regions, rng = phantom.regions, np.random.default_rng(seed)
    spine_rows, spine_columns = np.nonzero(regions == BONE)
    back = (np.arange(_SIZE) - spine_rows.min()) * _PIXEL_MM - 42
    left = (np.arange(_SIZE) - spine_columns.mean()) * _PIXEL_MM
    trunk = ndimage.binary_fill_holes(regions >= MUSCLE_COMPARTMENT)
    skeleton = Skeleton((_Z_MM, back, left), trunk.any(0).sum() * _PIXEL_MM / 2)

    soft = np.where(ndimage.binary_dilation(regions == BONE, iterations=2), _MUSCLE_HU, blur(phantom.hu, 0.6))
    # Above the kidneys the cavity widens, and takes the place of the psoas and the quadratus.
    chest = (ndimage.distance_transform_edt(trunk) * _PIXEL_MM > 13) & ((back[:, None] < -44) | (np.abs(left) > 27))
    chest &= back[:, None] < np.interp(np.abs(left), [27, 45, 75], [-12, 8, 19])
    noise = scanner_noise(rng, (_SIZE, _SIZE), 9)
    voxels = np.empty(skeleton.depth.shape, np.int16)
    for index, z in enumerate(_Z_MM):
        hu = soft.copy()
        _draw_organs(hu, z, chest if z > 60 else regions == CAVITY, back[:, None], left)
        hu[skeleton.discs[index]], hu[skeleton.canal[index]] = _DISC_HU, _CANAL_HU
        depth = skeleton.depth[index]
        near = depth > -1
        bone = np.interp(depth[near], [1.2, 3.2], [_CORTEX_HU, _MARROW_HU])
        hu[near] += np.clip((depth[near] + 1) / 2, 0, 1) * (bone - hu[near])
        hu += np.roll(noise, rng.integers(_SIZE, size=2), (0, 1))
        hu[(regions == OUTSIDE) & (soft < -950)] = -1000
        lordosis_mm = 9 * (1 - np.cos(z / 60))
        voxels[index] = np.roll(hu, round((lordosis_mm - 9) / _PIXEL_MM), 0).round()
    grid = Grid.axial(voxels.shape, (_STEP_MM, _PIXEL_MM, _PIXEL_MM), first_z_mm=_Z_MM[0])
    return Volume(voxels, grid, ScanInfo(source="phantom", slice_thickness_mm=_STEP_MM, kvp=120))


def _draw_organs(hu: np.ndarray, z: float, room: np.ndarray, back: np.ndarray, left: np.ndarray) -> None:
    """Replaces, away from L3, what would otherwise run the whole length of the scan."""

    def fill(centre: tuple[float, float, float], radii: tuple[float, float, float], value: float) -> None:
        across = 1 - ((z - centre[0]) / radii[0]) ** 2
        if across > 0:
            hu[room & (((back - centre[1]) / radii[1]) ** 2 + ((left - centre[2]) / radii[2]) ** 2 < across)] = value

    if not -30 < z <= 60:
        hu[room & (back > -55) & (np.abs(left) > 27)] = _FAT_HU
    for side in (-1, 1):
        fill((60, -18, side * 68), (42, 24, 25), 165)  # the upper pole of a kidney
        fill((230, -50, side * 75), (135, 150, 110), _LUNG_HU)
    fill((105, -65, -55), (72, 85, 90), _LIVER_HU)
    fill((112, -25, 90), (48, 38, 40), _LIVER_HU + 10)  # spleen
    fill((110, -90, 50), (52, 42, 55), 25)  # stomach
    fill((205, -90, 15), (55, 55, 68), 140)  # heart
