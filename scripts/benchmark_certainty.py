"""Times `certainty_maps` beside the usual ways to get the same maps, and `segcert maps` on a large nnU-Net file.

    python scripts/benchmark_certainty.py             # the table, on the CPU
    python scripts/benchmark_certainty.py --targets   # only the ratios that have a target, in under a minute
    python scripts/benchmark_certainty.py --cuda      # the same on a GPU, with its share of the copy bandwidth
    python scripts/benchmark_certainty.py --command   # the whole of `segcert maps`

A time is the best of several calls: wall time, or with OMP_NUM_THREADS=1, CPU time.
Memory is the most that a call adds to the process, its results included; on the
CPU that is read from /proc, so it is shown only on Linux.
"""

from __future__ import annotations

import argparse
import ctypes
import math
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.stats
import torch

from segcert import certainty_maps
from segcert.certainty.summary import summarise
from segcert.io.nifti import write_nifti
from segcert.io.volume import Grid

SHAPES = {2: (64, 512, 512), 5: (64, 512, 512), 25: (16, 512, 512), 118: (4, 512, 512)}
NNUNET_SHAPE = (50, 500, 520)
SECONDS_PER_METHOD = 0.7
MIB = 2**20
FIRST_CALL = """
from time import perf_counter as now
start = now()
import torch
imported = now()
from segcert import certainty_maps
certainty_maps(torch.ones(5, 512, 512), 0)
print(imported - start, now() - imported)
"""


def eager(probs: torch.Tensor) -> Any:
    (first, second), labels = probs.topk(2, dim=0)
    return labels[0], 1 - second / (len(probs) * first**2), torch.special.entr(probs).sum(0)


def unrolled(probs: torch.Tensor) -> Any:
    """A running top two: one elementwise expression, which the compiler fuses into a single pass."""
    top, second = probs[0], torch.zeros_like(probs[0])
    labels, total, weighted = torch.zeros_like(top), top, top * top.clamp(min=1e-30).log()
    for index in range(1, len(probs)):
        p = probs[index]
        labels = torch.where(p > top, index, labels)
        top, second = torch.maximum(top, p), torch.maximum(second, torch.minimum(top, p))
        total, weighted = total + p, weighted + p * p.clamp(min=1e-30).log()
    return labels.to(torch.uint8), 1 - total * second / (len(probs) * top**2), total.log() - weighted / total


def reductions(probs: torch.Tensor) -> Any:
    top, labels = probs.max(0)
    is_top = torch.arange(len(probs), device=probs.device).view(-1, 1, 1, 1) == labels
    second, total = probs.masked_fill(is_top, 0).amax(0), probs.sum(0)
    weighted = (probs * probs.clamp(min=1e-30).log()).sum(0)
    return labels.to(torch.uint8), 1 - total * second / (len(probs) * top**2), total.log() - weighted / total


def seconds(function: Callable[[torch.Tensor], Any], probs: torch.Tensor) -> float:
    # One thread's CPU time is what it would take on an idle core, so a busy machine does not blur it.
    clock = time.process_time if torch.get_num_threads() == 1 and not probs.is_cuda else time.perf_counter
    start = clock()
    function(probs)
    if probs.is_cuda:
        torch.cuda.synchronize()
    return clock() - start


def measure(function: Callable[[torch.Tensor], Any], probs: torch.Tensor) -> tuple[float, float]:
    """Milliseconds and MiB."""
    seconds(function, probs)  # Compiles.
    before = reset_peak(probs.is_cuda)
    times = [seconds(function, probs)]
    peak = torch.cuda.max_memory_allocated() if probs.is_cuda else status_bytes("VmHWM")
    while sum(times) < SECONDS_PER_METHOD:
        times.append(seconds(function, probs))
    return 1000 * min(times), (peak - before) / MIB


def reset_peak(cuda: bool) -> float:
    if cuda:
        torch.cuda.reset_peak_memory_stats()
        return torch.cuda.memory_allocated()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # Freed memory that the process still holds would hide new use.
        Path("/proc/self/clear_refs").write_text("5")
    return status_bytes("VmRSS")


def status_bytes(field: str) -> float:
    if sys.platform != "linux":
        return math.nan
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def fused(probs: torch.Tensor, **options: Any) -> Any:
    return certainty_maps(probs, 0, check=not probs.is_cuda, **options)


def example(classes: int, shape: tuple[int, int, int], device: str) -> torch.Tensor:
    return (3 * torch.randn(classes, 1, *shape[1:], device=device)).softmax(0).repeat(1, shape[0], 1, 1)


def channels_last(probs: torch.Tensor) -> torch.Tensor:
    return probs.movedim(0, -1).contiguous().movedim(-1, 0)


def print_targets() -> None:
    probs = example(25, SHAPES[25], "cpu")
    logits = probs.log()
    # The call, its input, the row that it is compared with, and the most that the ratio may be.
    rows = {
        "`probs.sum(0)`": (lambda p: p.sum(0), probs, "`probs.sum(0)`", ""),
        "float32": (fused, probs, "`probs.sum(0)`", 1.1),
        "channels last": (fused, channels_last(probs), "float32", 1.5),
        "float16": (fused, probs.half(), "float32", 1.5),
        "logits": (lambda p: fused(p, activation="softmax"), logits, "float32", 1.5),
        "all six maps": (lambda p: summarise(p, 0, detail=True), probs, "float32", ""),
        "all six maps, logits": (lambda p: summarise(p, 0, "softmax", detail=True), logits, "float32", ""),
    }
    # The rows take turns, so that a slow spell of the machine hits them all. Each is called twice running, since
    # torch's threads spin for a while after `sum`, and would slow whatever came next.
    turns = [[[seconds(*row[:2]) for _ in range(2)] for row in rows.values()] for _ in range(15)]
    best = dict(zip(rows, 1000 * np.min(turns, axis=(0, 2)), strict=True))
    print(f"{'×'.join(map(str, probs.shape))}, torch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print("| method | ms | over | ratio | target |\n|---|--:|---|--:|--:|")
    for name, (_, _, base, target) in rows.items():
        print(f"| {name} | {best[name]:.1f} | {base} | {best[name] / best[base]:.2f} | {target} |")
    imported, first = map(float, subprocess.check_output([sys.executable, "-c", FIRST_CALL]).split())
    print(f"| a process's first call | {1000 * first:.0f} | `import torch` | {first / imported:.2f} | |\n", flush=True)


def compare(classes: list[int], device: str, compiled: bool) -> None:
    print(f"torch {torch.__version__}, {device}, {torch.get_num_threads()} threads\n")
    print("| input | method | ms | time over segcert's | peak MiB |\n|---|---|--:|--:|--:|")
    for count, shape in [*((count, SHAPES[count]) for count in classes), (5, (1, 512, 512))]:
        probs = example(count, shape, device)
        rows = {"segcert": measure(fused, probs), "floor, `probs.sum(0)`": measure(lambda p: p.sum(0), probs)}
        rows["eager torch"] = measure(eager, probs)
        if compiled:
            torch.compiler.reset()
            forms = (reductions, unrolled) if count <= 25 else (reductions,)  # Unrolling 118 takes minutes to compile.
            rows["`torch.compile`"] = min(measure(torch.compile(form, dynamic=False), probs) for form in forms)
        if device == "cpu":
            rows["`scipy.stats.entropy`"] = measure(lambda p: scipy.stats.entropy(p.numpy(), axis=0), probs)
        if shape[0] > 1:
            rows["segcert, channels last"] = measure(fused, channels_last(probs))
            rows["segcert, float16"] = measure(fused, probs.half())
            rows["segcert, logits"] = measure(lambda p: fused(p, activation="softmax"), probs.log())
        size = "×".join(map(str, probs.shape))
        for method, (ms, mib) in rows.items():
            print(f"| {size} | {method} | {ms:.{1 if ms < 100 else 0}f} | {ms / rows['segcert'][0]:.1f} | {mib:.0f} |")
            size = ""
        if probs.is_cuda:
            copy_rate = 2 * probs.nbytes / measure(torch.clone, probs)[0]
            rate = (probs.nbytes + sum(one.nbytes for one in fused(probs))) / rows["segcert"][0]
            print(f"| | segcert's bandwidth over a copy's: {rate / copy_rate:.0%} | | | |")
        sys.stdout.flush()


def write_nnunet_case(folder: Path, classes: int) -> None:
    """Overlapping balls with noisy logits, which compress as badly as a real softmax. One class is held at a time."""

    def weight(index: int) -> np.ndarray:
        generator = np.random.default_rng(index)
        logit = 0.2 * generator.random(NNUNET_SHAPE, np.float32)
        if index:
            axes = np.ogrid[tuple(map(slice, NNUNET_SHAPE))]
            centre = generator.uniform(0.1, 0.9, 3) * NNUNET_SHAPE
            squares = (
                np.float32(((axis - at) * mm) ** 2) for axis, at, mm in zip(axes, centre, (3, 1, 1), strict=True)
            )
            logit += np.maximum(1.2 * (50 - np.sqrt(sum(squares))), -15 - index % 7)
        return np.exp(logit)

    total, top, labels = (np.zeros(NNUNET_SHAPE, dtype) for dtype in (np.float32, np.float32, np.uint8))
    for index in range(classes):
        one = weight(index)
        labels[one > top] = index
        total, top = total + one, np.maximum(top, one)
    header = {"descr": "<f4", "fortran_order": False, "shape": (classes, *NNUNET_SHAPE)}
    with (
        zipfile.ZipFile(folder / "case.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("probabilities.npy", "w", force_zip64=True) as member,
    ):
        np.lib.format.write_array_header_1_0(member, header)
        for index in range(classes):
            member.write((weight(index) / total).tobytes())
    grid = Grid.axial(NNUNET_SHAPE, (3, 1, 1))
    write_nifti(folder / "case.nii.gz", labels, grid)
    write_nifti(folder / "ct.nii.gz", np.where(labels, labels % 9 * 20, np.int16(-1000)), grid)


def time_command(classes: list[int]) -> None:
    # The child reports its own peak: the one that the system keeps for it starts from this process's.
    child = (
        "import sys, segcert.cli; code = segcert.cli.main(sys.argv[1:]); "
        "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0]); sys.exit(code)"
    )
    print("| input | unpacked GB | `segcert maps`, s | unzipping alone, s | peak MiB |\n|---|--:|--:|--:|--:|")
    for count in classes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_nnunet_case(folder, count)
            start = time.perf_counter()
            with zipfile.ZipFile(folder / "case.npz") as archive:
                archive.testzip()
            middle = time.perf_counter()
            words = ["maps", "case.npz", "--image", "ct.nii.gz", "-o", "out"]
            output = subprocess.check_output([sys.executable, "-c", child, *words], cwd=folder, text=True)
            size, gigabytes = "×".join(map(str, (count, *NNUNET_SHAPE))), 4e-9 * count * math.prod(NNUNET_SHAPE)
            taken, peak = time.perf_counter() - middle, int(output.split()[-1]) / 1024
            print(f"| {size} | {gigabytes:.1f} | {taken:.1f} | {middle - start:.1f} | {peak:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--classes", type=int, nargs="+", choices=SHAPES, help="default: all; 25 and 118 for --command")
    parser.add_argument("--targets", action="store_true", help="print only the ratios that have a target")
    parser.add_argument("--cuda", action="store_true")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which needs a C++ compiler")
    parser.add_argument("--command", action="store_true", help="needs Linux, and 6 GB of temporary space")
    options = parser.parse_args()
    if options.command:
        time_command(options.classes or [25, 118])
        return
    if not options.cuda:
        print_targets()
    if not options.targets:
        compare(options.classes or list(SHAPES), "cuda" if options.cuda else "cpu", not options.no_compile)


if __name__ == "__main__":
    main()
