"""What a bundle's metadata.json says about its model."""

from pathlib import Path
from typing import Any

from pydantic import AliasPath, BaseModel, Field, ValidationError

from segcert.errors import InputError
from segcert.models.spec import TaskName

BUNDLE_FORMAT_VERSION = 2


class _Tensor(BaseModel):
    channel_def: dict[str, Any] = {}
    num_channels: Any = None


class _Versioned(BaseModel):
    segcert_format_version: int | None = None


class BundleMetadata(_Versioned):
    """The keys that segcert reads. A bundle has many more."""

    segcert_task: TaskName | None = None
    inputs: dict[str, _Tensor] = Field({}, validation_alias=AliasPath("network_data_format", "inputs"))
    outputs: dict[str, _Tensor] = Field({}, validation_alias=AliasPath("network_data_format", "outputs"))

    @property
    def input_channels(self) -> int:
        count = next(iter(self.inputs.values()), _Tensor()).num_channels
        return count if isinstance(count, int) else 1

    def channel_names(self, output: str = "pred") -> list[str] | None:
        channels = self.outputs.get(output, next(iter(self.outputs.values()), _Tensor())).channel_def
        names = [str(channels.get(str(label), "")) for label in range(len(channels))]
        return names if names and all(names) else None


def read_metadata(path: Path | None) -> BundleMetadata:
    text = path.read_text("utf-8-sig", errors="replace") if path else "{}"
    try:
        if (_Versioned.model_validate_json(text).segcert_format_version or 0) > BUNDLE_FORMAT_VERSION:
            raise InputError(f"{path}: this bundle was written by a later segcert. Upgrade segcert to use it.")
        metadata = BundleMetadata.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: cannot be read ({': '.join(map(str, (*first['loc'], first['msg'])))}).") from None
    if metadata.segcert_format_version == 1:  # It named no task, since there was only one.
        metadata.segcert_task = "body_composition"
    return metadata
