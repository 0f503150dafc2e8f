"""Times reading a series against SimpleITK, and discovery against the number of files.

python scripts/benchmark_reading.py series [DICOM_FOLDER]
python scripts/benchmark_reading.py discovery [FILES...]
"""

from __future__ import annotations

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from segcert.io.cases import find_cases
from segcert.io.dicom.series import ct_datasets, write_dicom_series
from segcert.io.volume import Grid, ScanInfo, Volume
from segcert.tasks.body.scan import read_scan

SYNTAXES = {
    "JPEG Lossless": "JPEGLosslessProcess14_1",
    "JPEG-LS": "JPEGLSLossless",
    "JPEG 2000": "JPEG2000Lossless",
    "RLE": "RLELossless",
}
FILES_PER_STUDY = 100


def best_times(jobs: list[Callable[[], object]], repeats: int) -> np.ndarray:
    """Each job's least (wall, CPU) seconds. The jobs take turns, so that other load falls on all alike."""
    times = np.empty((repeats, len(jobs), 2))
    for repeat, index in np.ndindex(repeats, len(jobs)):
        wall, cpu = time.perf_counter(), time.process_time()
        jobs[index]()
        times[repeat, index] = time.perf_counter() - wall, time.process_time() - cpu
    return times.min(axis=0)


def transcode(paths: list[Path], folder: Path, syntax: str) -> Path:
    import gdcm

    folder.mkdir()
    for path in paths:
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        change.Change()
        writer.SetFileName(str(folder / path.name))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        writer.Write()
    return folder


def compare(name: str, folder: Path, repeats: int) -> None:
    import SimpleITK as sitk

    def with_simpleitk() -> sitk.Image:
        reader = sitk.ImageSeriesReader()
        reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
        return reader.Execute()

    scan, image = read_scan(folder), with_simpleitk()
    theirs = sitk.GetArrayViewFromImage(image)
    if not np.array_equal(scan.voxels.clip(-1000), theirs.clip(-1000)):
        raise SystemExit(f"{name}: the two readers disagree")
    z = float(np.median(scan.grid.z_mm))
    whole, other, one = best_times([lambda: read_scan(folder), with_simpleitk, lambda: read_scan(folder, z=z)], repeats)
    figures = (whole[0], other[0], *(whole / other), one[0])
    print(f"| {name} | {len(theirs)} | " + " | ".join(f"{figure:.2f}" for figure in figures) + " |", flush=True)


def series(folder: Path | None, scratch: Path, compressed_slices: int, repeats: int) -> None:
    if folder is None:
        from segcert.training.phantom_scan import make_phantom_scan

        write_dicom_series(make_phantom_scan(0), folder := scratch / "phantom")
    print("| stored as | slices | segcert (s) | SimpleITK (s) | ratio | ratio of CPU time | one slice by z (s) |")
    print("|---" * 7 + "|")
    compare("uncompressed", folder, repeats)
    paths = sorted(Path(file) for file in find_cases(folder)[0].files)[:compressed_slices]
    for name, syntax in SYNTAXES.items():
        compare(name, transcode(paths, scratch / syntax, syntax), repeats)


def discovery(counts: list[int], scratch: Path) -> None:
    """Studies of 100 tiny slices each: only headers are read, so the size of the image does not matter."""
    grid, mark = Grid.axial((FILES_PER_STUDY, 8, 8), (3, 1, 1)), "9999999999"
    info = ScanInfo(patient_id=mark, study_uid=f"1.2.{mark}", series_uid=f"1.3.{mark}")
    templates = []
    for dataset in ct_datasets(Volume(np.zeros(grid.shape, np.int16), grid, info)):
        dataset.save_as(buffer := io.BytesIO(), enforce_file_format=True)
        templates.append(buffer.getvalue())
    print("| files | cases | CPU seconds | ms a file |\n|---|---|---|---|")
    written = 0
    for count in sorted(counts):
        for study in range(written, count // FILES_PER_STUDY):
            (folder := scratch / f"patient{study}").mkdir()
            for index, template in enumerate(templates):
                (folder / f"IM{index}").write_bytes(template.replace(mark.encode(), b"%d" % (10**9 + study)))
        written = count // FILES_PER_STUDY
        start = time.process_time()
        cases = find_cases(scratch)
        seconds, files = time.process_time() - start, sum(len(case.files) for case in cases)
        print(f"| {files:,} | {len(cases)} | {seconds:.2f} | {1000 * seconds / files:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    jobs = parser.add_subparsers(dest="job", required=True)
    reading = jobs.add_parser("series")
    reading.add_argument("folder", nargs="?", type=Path, help="one evenly stepped series; by default a phantom")
    reading.add_argument("--compressed-slices", type=int, default=30)
    reading.add_argument("--repeats", type=int, default=3)
    jobs.add_parser("discovery").add_argument("files", nargs="*", type=int, default=[5000, 50000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.job == "series":
            series(options.folder, Path(scratch), options.compressed_slices, options.repeats)
        else:
            discovery(options.files, Path(scratch))


if __name__ == "__main__":
    main()
