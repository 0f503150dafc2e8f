"""Times the overlay beside the segmentation that it shows, and the review page at 500 and 5,000 cases."""

from __future__ import annotations

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from playwright.sync_api import sync_playwright

import segcert
from segcert.io.nifti import write_nifti
from segcert.report.page import write_report
from segcert.training.phantom import make_phantom

ACTIONS = {"step": "step(1)", "sort": "sortBy('name')", "plots": "showView(true)"}


def cpu_seconds(action: Callable[[], object]) -> float:
    times = []
    for _ in range(7):
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return statistics.median(times)


def time_overlay(scan: segcert.Volume, folder: Path) -> None:
    segmenter = segcert.Segmenter()
    prediction = segmenter.predict(scan)
    drawing = cpu_seconds(lambda: segcert.save_overlay(prediction, folder / "overlay.png"))
    print(
        f"overlay: {drawing:.3f} s of CPU, {drawing / cpu_seconds(lambda: segmenter.predict(scan)):.1f} x the model's"
    )


def time_page(scan: segcert.Volume, folder: Path) -> None:
    write_nifti(folder / "case.nii.gz", scan.voxels, scan.grid)
    (result,) = segcert.run_study(folder / "case.nii.gz", folder / "out")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_context(offline=True).new_page()
        for count in (500, 5000):
            path = write_report(
                folder, (result.model_copy(update={"case": f"case{n}", "confidence": n / count}) for n in range(count))
            )
            page.goto(path.as_uri())
            page.reload()  # so that the browser's own start is not timed
            times = {"open": page.evaluate("performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd")}
            for name, action in ACTIONS.items():
                times[name] = page.evaluate(
                    f"() => {{ const t = performance.now(); {action}; return performance.now() - t }}"
                )
            took = ", ".join(f"{name} {ms:.0f} ms" for name, ms in times.items())
            print(f"page of {count} cases: {path.stat().st_size / 1e6:.1f} MB, {took}")
        browser.close()


if __name__ == "__main__":
    torch.set_num_threads(1)
    phantom = segcert.Volume(make_phantom(0).hu[None], segcert.Grid.axial((1, 512, 512), (3, 0.8, 0.8)))
    with tempfile.TemporaryDirectory() as scratch:
        time_overlay(phantom, Path(scratch))
        time_page(phantom, Path(scratch))
