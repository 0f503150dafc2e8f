"""The typed record of one case, and its file `result.json`."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from segcert import __version__
from segcert.errors import InputError
from segcert.flags import Flag

FORMAT_VERSION = 2
RESULT_FILE = "result.json"
# Version 1 did not tell scans apart. Its results and marks are of whichever scan their folder was begun with.
FIRST_SCAN = "first"

Command = Literal["infer", "predict", "maps"]
Decision = Literal["accepted", "rejected"]
Sex = Literal["male", "female"]


class Record(BaseModel):
    """A part of a stored file. What is unknown is None."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class Lesion(Record):
    """One connected piece of a class.

    Attributes:
        near_miss: the class came a close second there, so the labels do not hold it.
        centre_voxel: the index of its centre in labels.nii.gz.
    """

    near_miss: bool
    peak_probability: float | None = None
    voxels: int
    area_cm2: float | None = None
    volume_cm3: float | None = None
    centre_lps_mm: tuple[float, float, float] | None = None
    centre_voxel: tuple[int, int, int] | None = None
    at_edge: bool = False


class Tissue(Record):
    """The measurements of one class.

    Attributes:
        area_cm2: at one level; over several slices of it, their mean.
        area_low_cm2, area_high_cm2: the range that a calibrated model gives the area. The volume has one too, and
            so have the voxels if there is no geometry.
        lower_bound: the field of view cuts this tissue, so its true size is larger.
        confidence: Soft Dice Confidence, the Dice that the model's own probabilities expect.
        estimated_dice, dice_error: what a calibration expects of the Dice, and by how much it is off on average.
        pieces: the fewest connected pieces that hold 95% of it.
        centre_mm: from the image's middle, to the patient's left, back and head.
        at_edge: it touches the image's edge.
        lesions: its pieces, largest first, and then its near misses.
        scattered: it comes in separate pieces, so lesions.csv lists them.
        flags: the codes of the case's flags that are about this structure.
        index: the area over the patient's height squared, in cm²/m².
    """

    label: int
    voxels: int | None = None
    voxels_low: int | None = None
    voxels_high: int | None = None
    area_cm2: float | None = None
    area_low_cm2: float | None = None
    area_high_cm2: float | None = None
    volume_cm3: float | None = None
    volume_low_cm3: float | None = None
    volume_high_cm3: float | None = None
    lower_bound: bool = False
    mean_hu: float | None = None
    mean_mcc: float | None = None
    confidence: float | None = None
    pairwise_dice: float | None = None
    estimated_dice: float | None = None
    dice_error: float | None = None
    pieces: int | None = None
    centre_mm: tuple[float, float, float] | None = None
    at_edge: bool | None = None
    lesions: list[Lesion] = []
    scattered: bool = False
    flags: list[str] = []
    index: float | None = Field(default=None, exclude=True)


class ImageFacts(Record):
    """What an image is like, for comparison with others.

    Attributes:
        in_mm: false if it has no geometry, so that lengths are in voxels.
        spacing_mm: along each of its two or three axes.
        field_mm: its extent from side to side, from front to back and from feet to head.
        level, noise: within the structures, the mean value and the mean difference between neighbours.
        spread: the standard deviation of all values.
    """

    in_mm: bool
    spacing_mm: list[float]
    field_mm: tuple[float, float, float]
    level: float | None = None
    noise: float | None = None
    spread: float | None = None

    @property
    def dimensions(self) -> int:
        return len(self.spacing_mm)


class LevelCandidate(Record):
    z_mm: float
    probability: float


class LevelRecord(Record):
    """Which slices were measured. `z_mm` is the one that the overlay shows."""

    z_mm: float | None = None
    slices: int | None = None
    method: str | None = None
    vertebra: str | None = None
    mcc: float | None = None
    candidates: list[LevelCandidate] = []
    runner_up_z_mm: float | None = None
    endplates_z_mm: tuple[float, float] | None = None
    vertebrae_z_mm: dict[str, float] = {}


class BorderPair(Record):
    value: int
    classes: tuple[str, str]
    voxels: int


class BorderCounts(Record):
    voxels: int
    doubt_voxels: int
    pairs: list[BorderPair]


class RunRecord(Record):
    """One set of NIfTI files, whose names end in `suffix`."""

    suffix: str
    slices: int | None = None
    first_z_mm: float | None = None
    last_z_mm: float | None = None


class SeriesRecord(Record):
    source: str | None = None
    study_uid: str | None = None
    series_uid: str | None = None
    series_number: int | None = None
    slice_thickness_mm: float | None = None
    kvp: float | None = None
    contrast: bool | None = None
    why_chosen: str | None = None


class ModelRecord(Record):
    name: str
    sha256: str


class CalibrationRecord(Record):
    """The calibration that was applied. The options hold a hash of its file.

    `has_norms` is false if it does not say what is normal for this kind of image, which the cohort then does.
    """

    cases: int
    coverage: float
    temperature: float
    has_norms: bool


class SavedInput(Record):
    """Where saved probabilities came from, and how they were read."""

    files: list[str]
    image: str | None
    class_axis: int | None
    geometry_from: str


class FileEntry(Record):
    bytes: int
    crc32: int


class Review(Record):
    """A reviewer's marks, as they bear on one result."""

    decision: Decision | None = None
    note: str = ""
    corrected_z_mm: float | None = None
    marked_at: str | None = None


class PatientRecord(Record):
    """`patient_id` and `study_date` are None for an identifiable scan. `code` and `day` join visits without them."""

    patient_id: str | None = None
    study_date: str | None = None
    code: str | None = None
    day: int | None = None
    sex: Sex | None = None
    height_m: float | None = None
    weight_kg: float | None = None
    bmi: float | None = None

    def index(self, area_cm2: float | None) -> float | None:
        """An area over height squared, in cm²/m²."""
        return None if area_cm2 is None or not self.height_m else round(area_cm2 / self.height_m**2, 6)


class Verdicts(Record):
    """Whether muscle is under the published `cutoffs`: yes, no or uncertain. `no_verdict` says why one is missing."""

    sarcopenia: str | None = None
    sarcopenia_cutoff: int | float | None = None
    low_attenuation: str | None = None
    low_attenuation_cutoff: int | float | None = None
    cutoffs: str
    no_verdict: str | None = None


class Result(Record):
    """All that is known of one case. docs/outputs.md describes each field.

    `review`, `patient` and `verdicts` are not in the file: they follow from the marks and the patients table.
    """

    format_version: int = FORMAT_VERSION
    version: str = __version__
    command: Command
    case: str
    status: Literal["ok", "review", "failed"]
    flags: list[Flag] = []
    error: str | None = None
    task: Literal["body_composition", "structures"] | None = None
    confidence: float | None = None
    corrected: bool = False
    level: LevelRecord = Field(default_factory=LevelRecord)
    tissues: dict[str, Tissue] = {}
    area_rule: Literal["labels", "labels_within_hu_range"] | None = None
    class_names: list[str] = []
    overlapping: bool = False
    border_threshold: float | None = None
    split: float | None = None
    borders: BorderCounts | None = None
    runs: list[RunRecord] = []
    oriented: bool = True
    series: SeriesRecord = Field(default_factory=SeriesRecord)
    input: SavedInput | None = None
    model: ModelRecord | None = None
    calibration: CalibrationRecord | None = None
    image: ImageFacts | None = None
    options: dict[str, Any] = {}
    scan_id: str = FIRST_SCAN
    slice_id: str | None = None
    labels_hash: str | None = None
    result_id: str | None = None
    key: str | None = None
    files: dict[str, FileEntry] = {}
    review: Review = Field(default_factory=Review, exclude=True)
    patient: PatientRecord = Field(default_factory=PatientRecord, exclude=True)
    verdicts: Verdicts | None = Field(default=None, exclude=True)

    def add_flags(self, *flags: Flag) -> None:
        """A serious one sends a case that is `ok` to review."""
        self.flags = list(dict.fromkeys([*self.flags, *flags]))
        if self.status == "ok" and any(flag.serious for flag in self.flags):
            self.status = "review"

    def has_flag(self, *codes: str) -> bool:
        return any(flag.code in codes for flag in self.flags)


def read_record(path: Path) -> dict[str, Any] | None:
    """A JSON file that segcert wrote, or None if it is missing, damaged or someone else's."""
    try:
        record = json.loads(path.read_bytes())
        is_newer = record["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, LookupError, TypeError):
        return None
    if is_newer:
        raise InputError(
            f"{path}: its format_version is {record['format_version']}, and segcert {__version__} reads up to "
            f"{FORMAT_VERSION}. Upgrade segcert."
        )
    return record


def write_record(path: Path, record: Record) -> None:
    path.write_text(json.dumps(record.model_dump(mode="json"), indent=1) + "\n", encoding="utf-8")


def load_result(case_folder: str | Path) -> Result:
    """A case's `result.json` as it is stored, from any release."""
    folder = Path(case_folder)
    record = read_record(folder / RESULT_FILE)
    if record is None:
        inside = next(folder.glob(f"*/{RESULT_FILE}"), None)
        example = inside.parent if inside else "OUT/<case>"
        raise InputError(f"{folder}: no readable {RESULT_FILE} is there. Give one case's folder, such as {example}.")
    try:
        return Result.model_validate(record)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        raise InputError(f"{folder / RESULT_FILE}: damaged ({field}: {problem['msg']}). Run the case again.") from None


def find_result(case_folder: Path) -> Result | None:
    """As `load_result`, but None where there is none or it is damaged. A later release's is still refused."""
    try:
        return Result.model_validate(read_record(case_folder / RESULT_FILE))
    except ValidationError:
        return None


def channel_suffix(label: int, name: str) -> str:
    """What the files of one of several overlapping channels end in, before a run's suffix."""
    return f"_{label}_{re.sub(r'[^A-Za-z0-9]+', '_', name)[:40]}"
