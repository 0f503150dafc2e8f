"""`segcert predict` against `nnUNetv2_predict --save_probabilities`, on the CPU, with the same model and image.

The model is a small 3D U-Net at 3 mm with mirroring, briefly trained to cut a phantom's tissues into many classes.
The image is a phantom of 512 x 512 pixels. nnU-Net gets one worker of each kind, which is its leanest setting.

    python scripts/benchmark_nnunet.py --slices 80      # the full size: nnU-Net needs 6 GiB for 25 classes
    python scripts/benchmark_nnunet.py --slices 16      # about five minutes
"""

import argparse
import contextlib
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import psutil
import torch
from scipy import ndimage
from torch.nn import functional

from segcert.io.nifti import write_nifti
from segcert.io.volume import Grid
from segcert.training.phantom_scan import make_phantom_scan

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.models.nnunet import helpers

PIXEL_MM, STEP_MM, MODEL_MM, PATCH = 0.75, 2.0, 3.0, (32, 96, 96)
SETTINGS = {
    "25": (25, {}),
    "25-torch": (25, helpers.resampling("resample_torch_fornnunet", force_separate_z=False)),
    "118": (118, {}),
}


def write_scan(path, hu, slices):
    depth = ndimage.zoom(hu, (3 / STEP_MM, 1, 1), order=0)
    middle = depth[(np.arange(slices) + (len(depth) - slices) // 2) % len(depth)]
    voxels = np.stack([ndimage.zoom(one, 512 / len(one), order=1) for one in middle])
    write_nifti(path, voxels, Grid.axial(voxels.shape, (STEP_MM, PIXEL_MM, PIXEL_MM)))


def train(model, hu, classes, steps):
    """Untrained weights would give labels far more ragged than any real model's."""
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    coarse = ndimage.zoom(hu.astype(np.float32), (1, 1 / 3, 1 / 3), order=1)
    tissue = np.digitize(ndimage.median_filter(coarse, (1, 3, 3)), [-300, -30, 75, 135])
    side = np.sqrt((classes - 1) / 4) / 128
    rows, columns = (np.indices((128, 128)) * side).astype(int)
    labels = np.where(tissue, (tissue + 4 * (rows * (columns.max() + 1) + columns)) % (classes - 1) + 1, 0)
    image, labels = torch.tensor((coarse.clip(-200, 250) - 20) / 90), torch.tensor(labels)
    torch.manual_seed(0)
    described = helpers.architecture(3, features=(8, 16, 32))
    network = get_network_from_plans(*described.values(), 1, classes, deep_supervision=False)
    optimiser = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(steps):
        z, y, x = (int(torch.randint(size, ())) for size in (len(image) - 8, 80, 80))
        box = np.s_[None, z : z + 8, y : y + 48, x : x + 48]
        optimiser.zero_grad()
        functional.cross_entropy(network(image[box][None]), labels[box]).backward()
        optimiser.step()
    helpers.edit(model / "fold_0/checkpoint_final.pth", lambda one: one.update(network_weights=network.state_dict()))


def measured(command, log):
    """Wall seconds, CPU seconds, and the peak GiB of the largest process and of all, sampled five times a second."""
    start, cpu, largest, together = time.perf_counter(), {}, 0, 0
    with log.open("w") as file:
        process = psutil.Popen(list(map(str, command)), stdout=file, stderr=subprocess.STDOUT)
        while process.poll() is None:
            sizes = [0]
            with contextlib.suppress(psutil.Error):
                for one in (process, *process.children(recursive=True)):
                    sizes.append(one.memory_info().rss)
                    cpu[one.pid] = sum(one.cpu_times()[:2])
            largest, together = max(largest, *sizes), max(together, sum(sizes))
            time.sleep(0.2)
    if process.returncode:
        sys.exit(log.read_text())
    return np.array([time.perf_counter() - start, sum(cpu.values()), largest / 2**30, together / 2**30])


def compare(folder, name, hu, steps):
    classes, changes = SETTINGS[name]
    model = helpers.write_model(
        folder / name / "model",
        patch=PATCH,
        spacing=(MODEL_MM,) * 3,
        mirror=(0, 1, 2),
        dataset={"labels": {"background": 0, **{f"part_{label}": label for label in range(1, classes)}}},
        architecture=helpers.architecture(3, features=(8, 16, 32)),
        **changes,
    )
    train(model, hu, classes, steps)
    ours, theirs, log = (folder / name / part for part in ("segcert", "nnunet", "log.txt"))
    nnunet = Path(sysconfig.get_path("scripts")) / "nnUNetv2_predict_from_modelfolder"
    options = ["-f", "0", "-device", "cpu", "-npp", "1", "-nps", "1", "--save_probabilities"]
    segcert = [sys.executable, "-m", "segcert", "predict", folder / "in", "--model", model, "--device", "cpu"]
    costs = {
        "segcert": measured([*segcert, "-o", ours], log),
        "nnU-Net": measured([nnunet, "-i", folder / "in", "-o", theirs, "-m", model, *options], log),
    }
    for tool, figures in {**costs, "ratio": costs["nnU-Net"] / costs["segcert"]}.items():
        print(f"{name:10}{tool:9}" + "".join(f"{figure:13.2f}" for figure in figures))
    found, expected = (
        np.asarray(nib.load(path).dataobj) for path in (next(ours.glob("*/labels.nii.gz")), theirs / "scan.nii.gz")
    )
    present = np.union1d(np.unique(found), np.unique(expected))
    sizes = sum(np.bincount(one.ravel(), minlength=classes) for one in (found, expected))
    dice = 2 * np.bincount(found[found == expected], minlength=classes)[present] / sizes[present]
    print(
        f"{'':10}{(found != expected).sum()} of {found.size} labels differ ({(found == expected).mean():.5%} equal); "
        f"lowest Dice of the {len(present)} classes found: {dice.min():.5f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slices", type=int, default=80)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--steps", type=int, default=100, help="of training")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the models and results")
    arguments = parser.parse_args()
    # nnU-Net's export otherwise starts eight threads, however few cores there are.
    os.environ.setdefault("nnUNet_def_n_proc", str(min(8, os.cpu_count() or 1)))
    with tempfile.TemporaryDirectory() as scratch:
        folder, hu = arguments.keep or Path(scratch), make_phantom_scan().voxels
        (folder / "in").mkdir(parents=True)
        write_scan(folder / "in" / "scan_0000.nii.gz", hu, arguments.slices)
        print(f"{'classes':19}" + "".join(f"{title:>13}" for title in ("wall s", "CPU s", "largest GiB", "all GiB")))
        for name in arguments.settings:
            compare(folder, name, hu, arguments.steps)


if __name__ == "__main__":
    main()
