"""Finds each predicted case's file in a folder of references."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from segcert.errors import InputError
from segcert.io.labels import LABEL_SUFFIXES, is_mask_file
from segcert.io.naming import file_stem

_LABEL_FOLDERS = ("labels", "labelstr", "labelsts", "masks")
_MARK = re.compile(r"(^|[._-])(labels?|seg|segmentation|mask|reference|confidence)(\.seg)?$", re.IGNORECASE)


class NamedFiles:
    """The files of one rater, or of the confidences, matched to `cases` by name.

    For the case `a`, that is `a.nii.gz`, `a_labels.nii.gz` or `a/labels.nii.gz`, in any label format, letter case and
    subfolder. One file given for one case is taken whatever its name. `cases` leads from each case to the
    name of its scan, which differs if the case has a code; a file may have either.
    """

    def __init__(self, path: Path, cases: Mapping[str, str]) -> None:
        self.path = path = path.absolute()
        self._files: dict[str, list[Path]] = defaultdict(list)
        self.unpaired: list[Path] = []
        # nnU-Net adds the channel to an image's name, and not to that of its labels.
        named = [(name.casefold(), case) for case, original in cases.items() for name in (original, case)]
        case_of = {name.removesuffix("_0000"): case for name, case in named} | dict(named)
        root, files = (path.parent, [path]) if path.is_file() else _list_files(path)
        for file in files:
            matches = [case_of[name] for name in _names(file.relative_to(root)) if name in case_of]
            if path.is_file() and len(cases) == 1:
                matches = list(cases)
            (self._files[matches[0]] if matches else self.unpaired).append(file)

    def of(self, case: str) -> Path:
        files = self._files.get(case, [])
        # An image may lie beside its labels, which then say what they are.
        files = [file for file in files if _is_marked(file)] or files
        if not files:
            raise InputError(f"{self.path} has no file with its name, such as {case}.nii.gz.")
        if len(files) > 1:
            raise InputError(f"{' and '.join(map(str, files))} both have its name. Keep one of them.")
        return files[0]


def _list_files(folder: Path) -> tuple[Path, list[Path]]:
    root = next((inner for inner in sorted(folder.iterdir()) if inner.name.lower() in _LABEL_FOLDERS), folder)
    files = (file for file in root.rglob("*") if file.is_file() and is_mask_file(file))
    return root, sorted(file for file in files if not any(p.startswith(".") for p in file.relative_to(root).parts))


def _is_marked(file: Path) -> bool:
    return file.suffix.lower() in (".tag", ".dcm") or bool(_MARK.search(file_stem(file.name)))


def _names(relative: Path) -> list[str]:
    """The case names that a file may stand for, the most particular first."""
    *folders, name = (part.casefold() for part in relative.parts)
    stem = file_stem(name)
    bare = file_stem(_MARK.sub("", stem))
    names = ["_".join(filter(None, [*folders, bare])), stem, bare or "".join(folders[-1:])]
    # An archive names a DICOM Segmentation as it likes, so its folders count.
    return names if name.endswith(LABEL_SUFFIXES) else [*names, *reversed(folders)]
