"""Wrote release-0.1.0.tar.xz, and runs only with that release (commit 81a6482) installed. Everything is a phantom.

Run it in an empty folder whose path may be published, since version 1 records its inputs' paths.
"""

import os
import tarfile
from pathlib import Path

import numpy as np
import torch
from segcert.inference.network import TissueNet
from tests.pipeline.helpers import phantom_volume, write_slices

import segcert
from segcert.cli import main
from segcert.io.images import open_image
from segcert.io.nifti import write_nifti
from segcert.training.bundle_writer import write_bundle


def run(command: str) -> None:
    assert main(command.split()) in (0, 1)


for folder in ("masks", "probabilities", "images", "data/images", "data/labels"):
    Path(folder).mkdir(parents=True)
write_slices(Path("scans"), 3)
stack = phantom_volume(3, z_mm=(0, 5, 10, 15))
write_nifti("scans/p3.nii.gz", stack.voxels, stack.grid)
Path("scans/p4.nii.gz").write_bytes(b"not an image")
for scan in Path("scans").iterdir():
    os.utime(scan, (1_700_000_000, 1_700_000_000))  # Whole seconds survive the archive.
Path("patients.csv").write_text("case,height,weight,sex\np0,175,80,M\np1,162,55,F\np2,180,95,M\np3,170,70,F\n")
infer = "infer scans -o study --patients patients.csv --workers 0 --xlsx --bc-scores"
run(infer)

labels = open_image("study/p2/labels.nii.gz")
mask = labels.read()
mask[:, 90:][mask[:, 90:] == 4] = 1
write_nifti("masks/p2.nii.gz", mask.astype(np.uint8), labels.grid)
Path("review.csv").write_text("case,decision,note,corrected_z_mm\np0,accepted,fine,\np1,rejected,arm,\np3,,moved,5\n")
run(f"{infer} --review review.csv --labels masks")

scan = phantom_volume(0)
write_nifti("images/m0.nii.gz", scan.voxels, scan.grid)
write_nifti("probabilities/m0.nii.gz", segcert.Segmenter().predict(scan).probabilities.round(2), scan.grid)
run("maps probabilities -o maps --image images --class-names other,muscle,vat,sat,imat")

torch.manual_seed(0)
write_bundle(Path("start"), TissueNet(filters=(4, 4, 8)), {})
for name in ("p0", "p1", "p2"):
    for kind, file in (("images", "ct"), ("labels", "labels")):
        Path(f"data/{kind}/{name}.nii.gz").write_bytes(Path(f"study/{name}/{file}.nii.gz").read_bytes())
run("train data -o bundle --scheme segcert --model start --steps 300 --learning-rate 0.01 --validation 0")
np.save("bundle-labels-of-p0.npy", segcert.Segmenter("bundle").predict(segcert.read_scan("scans/p0.dcm")).labels)

with tarfile.open("release-0.1.0.tar.xz", "w:xz") as archive:
    for name in "scans patients.csv review.csv masks study probabilities images maps bundle".split():  # noqa: SIM905
        archive.add(name)
    archive.add("bundle-labels-of-p0.npy")
