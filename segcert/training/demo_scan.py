"""The scan that `segcert demo` runs on."""

from pathlib import Path

from segcert.io.dicom.series import write_dicom_series
from segcert.result import Result
from segcert.study.folder import OutputFolder
from segcert.study.functions import run_study
from segcert.training.phantom_scan import make_phantom_scan


def demo(out: str | Path = "segcert-demo") -> list[Result]:
    """Writes a phantom as a DICOM series in `out`/dicom, and measures it, as `segcert demo` does."""
    return run_study(write_demo_scan(Path(out)), out)


def write_demo_scan(out: Path) -> Path:
    """Writes a phantom as a DICOM series in `out`, unless an earlier demo has, and gives its folder."""
    folder = out / "dicom" / "phantom"
    with OutputFolder(out) as output:
        if not any(folder.glob("*")):
            with output.staging() as staged:
                write_dicom_series(make_phantom_scan(0), staged)
                folder.parent.mkdir(exist_ok=True)
                staged.rename(folder)
    return folder
