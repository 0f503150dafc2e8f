"""A small asymmetric scan, and the many ways in which archives store one."""

import itertools
import struct
from dataclasses import replace

import nibabel as nib
import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from segcert.io.dicom.series import ct_datasets
from segcert.io.volume import Grid, ScanInfo, Volume


def make_scan(slices=5, *, step=3.0, first_z=100.0, seed=0, pixel_mm=9.0, **info):
    """No two voxels' neighbourhoods are alike, so that any flip, swap or reordering shows."""
    rows, columns = np.mgrid[:32, :40]
    plane = np.full((32, 40), -1000)
    plane[((rows - 16) / 13) ** 2 + ((columns - 21) / 17) ** 2 < 1] = -100
    plane[9:22, 10:27] = 50
    plane[18:21, 12:15] = 700
    voxels = plane + np.random.default_rng(seed).integers(-20, 21, (slices, 32, 40))
    info = {"patient_id": "P1", "study_uid": "1.2.3", "study_date": "2020-01-31", **info}
    grid = Grid.axial(voxels.shape, (step, pixel_mm * 1.25, pixel_mm), first_z_mm=first_z)
    return Volume(voxels.astype(np.int16), grid, ScanInfo(**info))


def at_z(scan, z_mm):
    origins = scan.grid.origins_lps.copy()
    origins[:, 2] = z_mm
    return replace(scan, grid=replace(scan.grid, origins_lps=origins))


def tilted(scan, degrees):
    """Gantry tilt: the slices turn about x, and the table still moves along z."""
    angle, length = np.radians(degrees), np.linalg.norm(scan.grid.row_step_lps)
    return replace(scan, grid=replace(scan.grid, row_step_lps=length * np.array([0, np.cos(angle), -np.sin(angle)])))


def restored(scan, *, flip_rows=False, flip_columns=False, transpose=False):
    """The same anatomy in the same place, with its pixels stored in another order."""
    voxels, grid = scan.voxels, scan.grid
    down, across, origins = grid.row_step_lps, grid.column_step_lps, grid.origins_lps
    if flip_rows:
        voxels, origins, down = voxels[:, ::-1], origins + down * (grid.rows - 1), -down
    if flip_columns:
        voxels, origins, across = voxels[:, :, ::-1], origins + across * (grid.columns - 1), -across
    if transpose:
        voxels, down, across = voxels.swapaxes(1, 2), across, down
    return replace(scan, voxels=voxels, grid=Grid(*voxels.shape[1:], down, across, origins, grid.lone_step_mm))


def positions(grid):
    """The LPS position of every voxel."""
    rows, columns = np.mgrid[: grid.rows, : grid.columns][..., None]
    return grid.origins_lps[:, None, None] + rows * grid.row_step_lps + columns * grid.column_step_lps


def assert_same_anatomy(found, expected, *, within_mm=1e-3):
    """Every voxel has its value and its place in the patient, however the two are stored."""

    def laid_out(scan):
        order = np.argsort(scan.grid.z_mm)
        places = np.moveaxis(positions(scan.grid), -1, 0)
        return scan.grid.to_display(scan.voxels)[order], scan.grid.to_display(places)[:, order]

    (values, places), (true_values, true_places) = laid_out(found), laid_out(expected)
    np.testing.assert_array_equal(values, true_values)
    np.testing.assert_allclose(places, true_places, atol=within_mm, rtol=0)


def codes(scan):
    return {flag.code for flag in scan.flags}


def slices_of(scan, **attributes):
    """The scan's datasets, with some attributes set; None removes one."""
    return [changed(dataset, **attributes) for dataset in ct_datasets(scan)]


def changed(dataset, **attributes):
    for keyword, value in attributes.items():
        if value is None:
            dataset.pop(keyword, None)
        else:
            setattr(dataset, keyword, value)
    return dataset


def save(datasets, folder, pattern="{:03d}.dcm"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / pattern.format(index) for index in range(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    return paths


def stored_pixels(dataset):
    return np.frombuffer(dataset.PixelData, "<i2").reshape(dataset.Rows, dataset.Columns)


def unsigned(dataset, *, bits=12, intercept=-1024):
    dataset.PixelData = (stored_pixels(dataset) - intercept).astype("<u2").tobytes()
    return changed(dataset, PixelRepresentation=0, BitsStored=bits, HighBit=bits - 1, RescaleIntercept=intercept)


def encapsulated(dataset, syntax, streams, **options):
    dataset.file_meta.TransferSyntaxUID = uid.UID(syntax)
    dataset.add_new("PixelData", "OB", encapsulate(streams, **options))
    dataset["PixelData"].is_undefined_length = True
    return dataset


def in_syntax(dataset, syntax):
    if syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1):
        frames = np.frombuffer(dataset.PixelData, "<u2").reshape(-1, dataset.Rows, dataset.Columns)
        predictor = 6 if syntax == uid.JPEGLossless else 1
        return encapsulated(dataset, syntax, [jpeg_lossless(frame, predictor=predictor) for frame in frames])
    if syntax.is_compressed:
        dataset.compress(syntax, generate_instance_uid=False)
    elif syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = np.frombuffer(dataset.PixelData, "<i2").byteswap().tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def jpeg_lossless(samples, *, predictor=1, restart_rows=0):
    """A plain encoder after ITU-T T.81, annex H, in which every size has a code of 5 bits."""

    def segment(marker, contents):
        return struct.pack(">BBH", 0xFF, marker, len(contents) + 2) + contents

    def scan(rows):
        bits = ""
        for y, row in enumerate(rows):
            for x, value in enumerate(row):
                a, b, c = row[x - 1], rows[y - 1][x], rows[y - 1][x - 1]
                inner = (a, b, c, a + b - c, a + ((b - c) >> 1), b + ((a - c) >> 1), (a + b) // 2)[predictor - 1]
                guess = inner if x and y else a if x else b if y else 2**15
                difference = (value - guess + 32767) % 65536 - 32767
                size = abs(difference).bit_length()
                extra = difference if difference > 0 else difference + 2**size - 1
                bits += f"{size:05b}" + (f"{extra:0{size}b}" if 0 < size < 16 else "")
        bits += "1" * (-len(bits) % 8)
        return int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\x00")

    height, width = samples.shape
    stream = b"\xff\xd8" + segment(0xC3, struct.pack(">BHHB3B", 16, height, width, 1, 1, 0x11, 0))
    stream += segment(0xC4, bytes([0, 0, 0, 0, 0, 17, *[0] * 11, *range(17)]))
    stream += segment(0xDD, struct.pack(">H", restart_rows * width)) if restart_rows else b""
    stream += segment(0xDA, bytes([1, 1, 0, predictor, 0, 0]))
    for index, top in enumerate(range(0, height, restart_rows or height)):
        stream += bytes([0xFF, 0xD0 + (index - 1) % 8]) if index else b""
        stream += scan(samples[top : top + (restart_rows or height)].tolist())
    return stream + b"\xff\xd9"


def enhanced(datasets, *, phases=None):
    """Classic slices as one Enhanced CT file: the plane is shared, and position and rescale are per frame."""

    def group(**macros):
        item = Dataset()
        for keyword, values in macros.items():
            setattr(item, keyword, [changed(Dataset(), **values)])
        return item

    first = datasets[0]
    whole = Dataset()
    whole.update({element.keyword: element.value for element in first if element.keyword != "PixelData"})
    whole.SharedFunctionalGroupsSequence = [
        group(
            PixelMeasuresSequence={"PixelSpacing": first.PixelSpacing, "SliceThickness": first.SliceThickness},
            PlaneOrientationSequence={"ImageOrientationPatient": first.ImageOrientationPatient},
        )
    ]
    whole.PerFrameFunctionalGroupsSequence = [
        group(
            PlanePositionSequence={"ImagePositionPatient": frame.ImagePositionPatient},
            PixelValueTransformationSequence={"RescaleSlope": 1, "RescaleIntercept": frame.RescaleIntercept},
            FrameContentSequence={"TemporalPositionIndex": phase},
        )
        for frame, phase in zip(datasets, phases or [1] * len(datasets), strict=True)
    ]
    whole.add_new("PixelData", "OW", b"".join(frame.PixelData for frame in datasets))
    whole.file_meta = FileMetaDataset()
    whole.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    classic = "PixelSpacing SliceThickness ImageOrientationPatient ImagePositionPatient RescaleSlope RescaleIntercept"
    changed(whole, **dict.fromkeys(classic.split()))
    return changed(whole, SOPClassUID=uid.EnhancedCTImageStorage, NumberOfFrames=len(datasets))


def as_nifti(scan, order=(0, 1, 2), signs=(1, 1, 1), values=None):
    """The scan, or other values on its voxels, with the file's axes reordered and reversed by nibabel."""
    grid = scan.grid
    depth = np.diff(grid.origins_lps, axis=0)[0] if len(grid.origins_lps) > 1 else grid.normal_lps * grid.lone_step_mm
    affine = np.eye(4)
    affine[:3] = np.array([grid.column_step_lps, grid.row_step_lps, depth, grid.origins_lps[0]]).T * [[-1], [-1], [1]]
    image = nib.Nifti1Image((scan.voxels if values is None else values).T, affine)
    return image.as_reoriented(np.column_stack([order, signs]))


AXIS_ORDERS = list(itertools.permutations(range(3)))
AXIS_SIGNS = list(itertools.product([1, -1], repeat=3))
