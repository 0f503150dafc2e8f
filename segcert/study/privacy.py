"""Tells which scans identify their patient, and keeps names, IDs and paths out of what is written or logged."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import permutations
from pathlib import Path

from segcert.io.cases import Case
from segcert.io.naming import file_stem
from segcert.study.input_cases import InputCase

_HIDDEN = "..."
_SHORTEST_PART = 3  # A shorter name or ID counts only as a whole word.
_GERMAN = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe", "æ": "ae"})
# What anonymisers write in the place of a name.
_NO_NAME = re.compile(r"(anon(ymous|ymi[sz]ed)?|unknown|none|removed)*")
_PATH_LIKE = re.compile(r"\S*[/\\_]\S*")


def is_identifiable(case: InputCase) -> bool:
    """Whether the headers hold a birth date, or a name other than the ID, and do not say that identity was removed."""
    if not isinstance(case, Case) or case.person.identity_removed:
        return False
    name, patient_id = ("".join(_words(text or "")) for text in (case.person.name, case.patient_id))
    return bool(case.person.birth_date or not (name == patient_id or _NO_NAME.fullmatch(name)))


def _words(text: str) -> list[str]:
    """Runs of letters or of digits, without case or accents."""
    plain = "".join(one for one in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(one))
    return re.findall(r"\d+|[^\W\d_]+", plain)


def _name_words(case: Case) -> set[str]:
    name = unicodedata.normalize("NFC", (case.person.name or "").casefold())
    words = {word for form in (name, name.translate(_GERMAN)) for word in _words(form)}
    return {word for word in words if len(word) > 1 or not word.isascii()}


def _secrets(case: Case) -> set[str]:
    """The patient's names and ID, the study's UID, and the dates in any order of their parts."""
    secrets = _name_words(case) | {
        "".join(_words(text or "")).lstrip("0") for text in (case.patient_id, case.study_uid)
    }
    secrets |= {word.lstrip("0") for word in _words(case.patient_id or "") if word.isdigit() and len(word) > 4}
    for date in filter(None, (case.person.birth_date, case.study_date)):
        year, month, day = date.split("-")
        for short in ((month, day), (month.lstrip("0"), day.lstrip("0"))):
            secrets |= {"".join(parts) for parts in permutations((year, *short))}
        secrets |= {year[2:] + month + day, day + month + year[2:], month + day + year[2:]}
    return secrets - {""}


class Secrets:
    """What identifies the patients of some cases."""

    def __init__(self, cases: Iterable[InputCase]) -> None:
        self._words: set[str] = set()
        self._pairs: set[tuple[str, ...]] = set()
        self._numbers: set[str] = set()
        for case in cases:
            if isinstance(case, Case) and is_identifiable(case):
                self._words |= _name_words(case)
                self._pairs |= set(permutations(_name_words(case), 2))
                self._numbers |= {secret for secret in _secrets(case) if secret.isdigit() and len(secret) > 4}

    def are_in(self, text: str, case: InputCase) -> bool:
        """Whether `text` gives away the case's patient, or plainly another: a NIfTI may lie in a named folder."""
        words = _words(text)
        if isinstance(case, Case) and is_identifiable(case):
            joined, whole = "".join(words), {word.lstrip("0") for word in words}
            if any(one in joined if len(one) >= _SHORTEST_PART else one in whole for one in _secrets(case)):
                return True
        return any(word.lstrip("0") in self._numbers for word in words) or not self._pairs.isdisjoint(
            permutations(words, 2)
        )

    def removed_from(self, message: str) -> str:
        """With those parts of paths and file names hidden that hold a patient's name or number."""

        def hide(part: re.Match[str]) -> str:
            words = {word.lstrip("0") for word in _words(part[0])}
            return part[0] if words.isdisjoint(self._words) and words.isdisjoint(self._numbers) else _HIDDEN

        return (
            _PATH_LIKE.sub(lambda path: re.sub(r"[^/\\:]+", hide, path[0]), message)
            if self._words or self._numbers
            else message
        )


def without_paths(message: str, case: InputCase, others: Sequence[Path], *, hide_files: bool) -> str:
    """With each file under its name alone; with `hide_files`, the case's own not even under that."""
    paths = {str(file) for file in case.files if file.name in message} | {case.path}
    for path in sorted(paths, key=len, reverse=True):
        if hide_files:
            message = re.sub(re.escape(path) + r"([/\\][^\s:,;]*)?", "the scan", message)
        else:
            message = message.replace(path[: -len(Path(path).name)], "")
    for other in others:
        message = message.replace(f"{other.parent}{os.sep}", "") if other.parent.name else message
    for name in {case.name, file_stem(Path(case.path).name)} if hide_files else ():  # Such as a mask named after it.
        message = re.sub(rf"(?<!\w){re.escape(name)}(?=[._/\\]\w)", _HIDDEN, message)
    # Whatever else is absolute, such as the file beside a header.
    return re.sub(r"""(?<![^\s'"(])(?:[A-Za-z]:)?(?:[/\\]+[^\s/\\:]+)+[/\\]""", "", message)
