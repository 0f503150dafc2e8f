"""`segcert maps`: any model's saved probabilities in; labels, certainty and borders that lie on the image out."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from segcert.cli.config import use_config
from segcert.cli.options import option
from segcert.errors import InputError

_VALUES, _GEOMETRY, _MAPS = "What the files hold", "Where they lie", "Maps"
_MORE_MEASURES = "normalised_entropy, margin, ratio or prediction_set_size"


def maps(
    context: typer.Context,
    probabilities: Annotated[
        list[Path], typer.Argument(metavar="PROBABILITIES...", help="Files or folders of .npz, .npy, NIfTI, NRRD, MHA.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="OUT", help="The folder for the results.")],
    config: Annotated[
        Path | None, typer.Option(metavar="YAML", help="Options from a file.", callback=use_config, is_eager=True)
    ] = None,
    logits: Annotated[bool, option(_VALUES, "Apply softmax, or sigmoid to a single channel.", "--logits")] = False,
    class_names: Annotated[
        list[str] | None, option(_VALUES, "Such as background,liver,tumour.", metavar="NAMES")
    ] = None,
    class_axis: Annotated[str | None, option(_VALUES, "From 0; none for a single channel.", metavar="AXIS")] = None,
    channel: Annotated[int | None, option(_VALUES, "Take one of several independent sigmoids.", min=0)] = None,
    normalise: Annotated[bool, option(_VALUES, "Accept scores whatever they sum to.", "--normalise")] = False,
    add_background: Annotated[bool, option(_VALUES, "Class 0 is what the others leave.", "--add-background")] = False,
    key: Annotated[str | None, option(_VALUES, "The array to take from a .npz.")] = None,
    per_class: Annotated[
        bool | None, option(_VALUES, "Whether single-channel files are classes. Default: if they sum to 1.")
    ] = None,
    ensemble: Annotated[bool, option(_VALUES, "Average predictions of one image.", "--ensemble")] = False,
    image: Annotated[
        Path | None, option(_GEOMETRY, "The image, or a folder of images by case. Adds the overlay.", metavar="CT")
    ] = None,
    axes: Annotated[str | None, option(_GEOMETRY, "A bare array's order: zyx (nnU-Net) or xyz (MONAI).")] = None,
    crop_start: Annotated[str | None, option(_GEOMETRY, "A cropped array's first voxel.", metavar="Z,Y,X")] = None,
    label_file: Annotated[bool, option(_GEOMETRY, "Use the labels that lie beside a .npz.")] = True,
    measure: Annotated[list[str] | None, option(_MAPS, f"Also write {_MORE_MEASURES}.", metavar="NAME")] = None,
    split: Annotated[float | None, option(_MAPS, "A border is no surer than a SPLIT : 1-SPLIT tie.")] = None,
    threshold: Annotated[float | None, option(_MAPS, "The MCC at or under which a voxel is border.")] = None,
    close_gaps: Annotated[bool, option(_MAPS, "Join up a sharp model's dotted borders.", "--close-gaps")] = False,
) -> None:
    """Make certainty maps and borders from any model's saved probabilities."""
    from segcert.cli.console import printable
    from segcert.study.maps import run_maps
    from segcert.study.maps_options import MapsOptions

    axis: int | str | None = class_axis and class_axis.lower()
    if class_axis and re.fullmatch(r"-?\d+", class_axis):
        axis = int(class_axis)
    if crop_start is not None and not re.fullmatch(r"\d+([,; ]+\d+){1,2}", crop_start.strip()):
        raise InputError(f"--crop-start is a voxel's indices from 0, such as 12,0,30; got {crop_start!r}.")
    measures = [name.lower().replace("-", "_").replace("ized", "ised") for name in _list(measure)]
    options = MapsOptions(
        image=image,
        logits=logits,
        class_names=_list(class_names) or None,
        class_axis=axis,
        channel=channel,
        normalise=normalise,
        add_background=add_background,
        key=key,
        per_class=per_class,
        ensemble=ensemble,
        axes=axes and axes.lower(),
        crop_start=None if crop_start is None else tuple(map(int, re.findall(r"\d+", crop_start))),
        label_file=label_file,
        measures=tuple(measures),
        split=split,
        threshold=threshold,
        close_gaps=close_gaps,
    )

    def show(result: dict[str, Any], traceback: str) -> None:
        name = result["case"]
        if result["status"] == "failed":
            typer.echo(traceback * context.obj["debug"] + printable(f"Failed: {name}: {result['error']}"), err=True)
            return
        for flag in result["flags"]:
            typer.echo(printable(f"Warning: {name}: {flag['message']}"), err=True)
        counts = f"{len(result['class_names'])} classes, {result['borders']['voxels']:,} border voxels"
        typer.echo(printable(f"{name}: {result['status']}; {counts}; in {out / name}"))

    failed = [result["status"] == "failed" for result in run_maps(probabilities, out, options, show)]
    if any(failed):
        raise typer.Exit(2 if all(failed) else 1)


def _list(texts: list[str] | None) -> tuple[str, ...]:
    """An option may be repeated, hold several values, or both."""
    return tuple(part.strip() for text in texts or [] for part in re.split("[,;]", text))
