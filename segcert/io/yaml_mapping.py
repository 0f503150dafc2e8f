"""The one reader of the YAML files that people type: options, a model's description, a label scheme."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import yaml

from segcert.errors import InputError

_MAX_BYTES = 2**20


class YamlEntry(NamedTuple):
    """A key with its values as typed, so that YAML does not turn series 010 into 8. `null` gives no value."""

    where: str
    key: str
    values: list[str]


def read_mapping(path: Path, example: str) -> list[YamlEntry]:
    """The `key: value` and `key: [value, ...]` lines of a file, with keys in lower case and joined by underscores."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: over 1 MiB, so not a file of settings. Check the path.")
        # PyYAML refuses tabs that YAML and JSON allow.
        document = yaml.compose(path.read_bytes().replace(b"\t", b" "), Loader=yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"{path}: cannot read this file ({error.strerror}). Check the path.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if document is not None and not isinstance(document, yaml.MappingNode):
        raise InputError(f"{path}: expected one `key: value` on each line, such as `{example}`.")
    entries: dict[str, YamlEntry] = {}
    for key, value in document.value if document else ():
        where = f"{path}, line {key.start_mark.line + 1}"
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(node, yaml.ScalarNode) for node in (key, *items)):
            raise InputError(f"{where}: keys are not nested. Write lines such as `{example}`.")
        name = "_".join(key.value.lower().replace("-", " ").split())
        if name in entries:
            raise InputError(f"{where}: {key.value!r} is given twice. Keep one.")
        entries[name] = YamlEntry(where, name, [item.value for item in items if not item.tag.endswith(":null")])
    return list(entries.values())
