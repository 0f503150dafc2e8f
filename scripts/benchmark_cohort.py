"""Times `segcert infer` on cohorts of single slices; and, as ratios, a cold start and one whole series.

    python scripts/benchmark_cohort.py --sizes 200 2000 --series path/to/dicom

Options that this script does not know go to `segcert infer`. It needs psutil, which comes with the dask extra.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import SimpleITK as sitk

import segcert
from segcert.io.dicom.series import write_dicom_series
from segcert.io.volume import Grid, ScanInfo, Volume
from segcert.training.demo_scan import write_demo_scan
from segcert.training.phantom import make_phantom

PHANTOMS = 10
REPEATS = 9


def write_cohort(folder: Path, size: int, phantoms: list[np.ndarray]) -> None:
    grid = Grid.axial((1, 512, 512), (3, 0.8, 0.8))
    for number in range(size):
        info = ScanInfo(patient_id=f"P{number}", study_uid=f"2.25.{number + 1}")
        write_dicom_series(Volume(phantoms[number % PHANTOMS][None], grid, info), folder / f"p{number:05}")


def timed(arguments: list[object]) -> tuple[float, float, float]:
    """Seconds from start to exit, and the peak MiB of the main process and of its largest worker."""
    start, main_mib, worker_mib = time.perf_counter(), 0.0, 0.0
    process = psutil.Popen([sys.executable, "-m", "segcert", "infer", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            main_mib = max(main_mib, process.memory_info().rss / 2**20)
            worker_mib = max([worker_mib, *(child.memory_info().rss / 2**20 for child in process.children())])
        time.sleep(0.2)
    if process.returncode:
        sys.exit(f"segcert infer ended with status {process.returncode}")
    return time.perf_counter() - start, main_mib, worker_mib


def time_cohorts(sizes: list[int], options: list[str]) -> None:
    phantoms = [make_phantom(seed).hu.round().astype(np.int16) for seed in range(PHANTOMS)]
    print("| cases | seconds | cases a minute | main process, MiB | largest worker, MiB | run again, s |")
    print("|---|---|---|---|---|---|")
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            write_cohort(Path(name, "scans"), size, phantoms)
            arguments = [Path(name, "scans"), "-o", Path(name, "out"), "--xlsx", "--bc-scores", *options]
            (seconds, main_mib, worker_mib), again = timed(arguments), timed(arguments)[0]
        rate = 60 * size / seconds
        print(f"| {size} | {seconds:.1f} | {rate:.0f} | {main_mib:.0f} | {worker_mib:.0f} | {again:.1f} |", flush=True)


def time_series(folder: Path | None) -> None:
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = folder or write_demo_scan(Path(name))
        for repeat in range(1 + REPEATS):
            start = time.perf_counter()
            (result,) = segcert.run_study(folder, Path(name, str(repeat)))
            middle = time.perf_counter()
            image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
            ours.append(middle - start)
            theirs.append(time.perf_counter() - middle)
            if result.level.method != "finder":
                sys.exit(f"the finder did not count this series: {result.error or result.flags}")
    warm, reading = median(ours[1:]), median(theirs[1:])
    print(
        f"{image.GetDepth()} slices, every output: {warm:.2f} s warm. SimpleITK reads them in {reading:.2f} s: "
        f"{warm / reading:.2f} times."
    )


def time_cold_start() -> None:
    def seconds(*arguments: object) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as name:
        write_cohort(Path(name, "scan"), 1, [make_phantom(0).hu.round().astype(np.int16)])
        command = "-m", "segcert", "infer", Path(name, "scan"), "-o"
        times = [(seconds(*command, Path(name, str(n))), seconds("-c", "import torch")) for n in range(REPEATS)]
    ours, torch_alone = map(median, zip(*times, strict=True))
    print(f"One slice, cold: {ours:.2f} s. import torch takes {torch_alone:.2f} s: {ours / torch_alone:.2f} times.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="*", default=[200, 2000], help="cohort sizes; none skips them")
    parser.add_argument("--workers", default="2")
    parser.add_argument("--series", type=Path, help="a folder with one DICOM series (default: the demo's phantom)")
    chosen, others = parser.parse_known_args()
    if chosen.sizes:
        time_cohorts(chosen.sizes, ["--workers", chosen.workers, *others])
    time_cold_start()
    time_series(chosen.series)
