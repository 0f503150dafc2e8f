"""Peak memory of `Segmenter.summarise` at 118 classes, for two lengths of scan, in 2D and 3D, with and without TTA.

    python scripts/benchmark_streaming.py [--side 512] [--slices 40 160]

Each run is a process of its own. The last column is the memory that one more slice costs, as a share of that slice's
probabilities: 1 if they were all kept.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

CLASSES = 118
MODELS = {
    "2D": {"spatial_dims": 2},
    "3D at the scan's voxels": {"spatial_dims": 3, "size": (8, 128, 128)},
    "3D at 3 mm": {"spatial_dims": 3, "size": (32, 64, 64), "spacing": 3.0},
}


def measure(options: dict, side: int, slices: int, tta: bool) -> tuple[int, float]:
    """Peak bytes and CPU seconds."""
    import numpy as np
    import torch

    from segcert import Grid, ModelSpec, Segmenter, Volume

    torch.manual_seed(0)
    network = (torch.nn.Conv2d if options["spatial_dims"] == 2 else torch.nn.Conv3d)(1, CLASSES, 1)
    voxels = np.random.default_rng(0).integers(-200, 300, (slices, side, side), np.int16)
    scan = Volume(voxels, Grid.axial(voxels.shape, (3.0, 0.8, 0.8)))
    segmenter = Segmenter(network, spec=ModelSpec(window=(-200, 300), output="logits", **options), device="cpu")
    start = time.process_time()
    assert sum(len(slab.summary.labels) for slab in segmenter.summarise(scan, range(slices), tta)) == slices
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--slices", type=int, nargs=2, default=(40, 160))
    arguments = parser.parse_args()
    (few, many), one_slice = arguments.slices, CLASSES * arguments.side**2 * 4
    print(f"All probabilities of {many} slices would take {many * one_slice / 2**30:.1f} GiB.\n")
    print(f"| model | TTA | GiB at {few} slices | GiB at {many} | CPU s at {many} | growth |\n{'|---' * 6}|")
    for name, options in MODELS.items():
        for tta in (False, True):
            runs = []
            for slices in (few, many):
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    runs.append(pool.submit(measure, options, arguments.side, slices, tta).result())
            (low, _), (high, seconds) = runs
            growth = (high - low) / (many - few) / one_slice
            cells = name, "yes" if tta else "no", f"{low / 2**30:.2f}", f"{high / 2**30:.2f}", f"{seconds:.0f}"
            print("|", " | ".join(cells), f"| {growth:.2f} |", flush=True)


if __name__ == "__main__":
    main()
