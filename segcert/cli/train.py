"""`segcert train`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from segcert.cli.config import use_config
from segcert.errors import InputError

if TYPE_CHECKING:
    from segcert.training.dataset import Example
    from segcert.training.trainer import Outcome, Trainer

_SCHEMES = "segcert, sliceomatic, mosamatic, totalsegmentator, moose, or your own as muscle=1,vat=5,sat=7"
_REPORTS_PER_STAGE = 10


def train(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(help="A folder of DICOM or NIfTI images with NIfTI, .npy or .tag labels.")],
    output: Annotated[Path, Option("--out", "-o", metavar="BUNDLE", help="The bundle to write, for `infer --model`.")],
    scheme: Annotated[str | None, Option(help=f"What the label values mean: {_SCHEMES}.")] = None,
    patients: Annotated[Path | None, Option(help="A table with columns case and patient.")] = None,
    exclude: Annotated[list[str] | None, Option(help="A case to leave out; may be repeated.")] = None,
    model: Annotated[Path | None, Option(help="The bundle to fine-tune; by default the bundled model.")] = None,
    from_scratch: Annotated[bool, Option("--from-scratch", help="Start from random weights.")] = False,
    phantom_steps: Annotated[int, Option(min=0, help="Steps on phantoms alone, before the slices.")] = 0,
    steps: Annotated[int, Option(min=1, help="Steps on the slices.")] = 1500,
    batch_size: Annotated[int, Option(min=1, max=512, help="Slices in each step.")] = 4,
    learning_rate: Annotated[float, Option(min=0, max=1, help="The peak learning rate on the slices.")] = 1e-3,
    phantom_share: Annotated[float, Option(min=0, max=1, help="The share of phantoms among the slices.")] = 0.0,
    validation: Annotated[float, Option(min=0, max=0.9, help="The share of patients left out to measure Dice.")] = 0.2,
    seed: Annotated[int, Option(min=0, help="Decides the split and every random choice.")] = 0,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    workers: Annotated[int, Option(min=0, help="Processes that prepare samples; worth having with a GPU.")] = 0,
    config: Annotated[Path | None, Option(help="A YAML file of options.", callback=use_config, is_eager=True)] = None,
) -> None:
    """Fine-tune the bundled model on your own labels, or train anew. The same command resumes a stopped run."""
    if scheme is None:
        raise InputError(
            f"Tools number the tissues differently, so name your labels' scheme with --scheme: {_SCHEMES}."
        )
    from dataclasses import fields

    from segcert.training.dataset import load_examples
    from segcert.training.trainer import Recipe, Trainer

    recipe = Recipe(**{field.name: context.params[field.name] for field in fields(Recipe)})
    trainer = Trainer(output, recipe, model, device, workers)
    trainer.check()
    typer.echo(f"Checking every pair in {data} ...")
    examples = load_examples(data, scheme, patients=patients, exclude=exclude or (), say=typer.echo)
    typer.echo(f"{len(examples)} labelled slices of {len({example.patient for example in examples})} patients.")
    if any((output / "checkpoints").glob("*.pt")):
        typer.echo("Resuming from the last checkpoint.")
    _print_dice(_train_with_progress(trainer, examples))
    typer.echo(f"Wrote {output}. Use it with: segcert infer INPUT -o OUT --model {output}")


def _train_with_progress(trainer: Trainer, examples: list[Example]) -> Outcome:
    from rich.console import Console
    from rich.progress import Progress, TaskID

    console = Console(stderr=True)
    tasks: dict[str, TaskID] = {}
    with Progress(console=console, disable=not console.is_terminal) as progress:

        def on_step(stage: str, done: int, steps: int, loss: float) -> None:
            text = f"Training on {stage}: step {done} of {steps}, loss {loss:.3f}"
            if stage not in tasks:
                tasks[stage] = progress.add_task(text, total=steps, completed=done)
            progress.update(tasks[stage], completed=done, description=text)
            if not console.is_terminal and done % -(-steps // _REPORTS_PER_STAGE) == 0:
                typer.echo(text, err=True)

        return trainer.train(examples, on_step)


def _print_dice(outcome: Outcome) -> None:
    if outcome.left_out_patients:
        typer.echo(f"Median Dice on {outcome.left_out_patients} left-out patients:")
    else:
        typer.echo("Median Dice on the training slices themselves, which flatters the model; no patient was left out:")
    typer.echo(" " * 8 + "".join(f"{name:>8}" for name in outcome.dice_after))
    for when, scores in (("before", outcome.dice_before), ("after", outcome.dice_after)):
        typer.echo(f"{when:8}" + "".join(f"{'-':>8}" if dice is None else f"{dice:8.3f}" for dice in scores.values()))
