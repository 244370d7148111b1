"""The commands that make models."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from OncoDLLib.cli import options
from OncoDLLib.core.errors import OncoDLError

commands = typer.Typer()
recipes = typer.Typer(rich_markup_mode=None)
commands.add_typer(recipes, name="train")

_DEFAULT_MINUTES = 10


@recipes.callback(invoke_without_command=True)
def train(
    context: typer.Context, list_recipes: Annotated[bool, typer.Option("--list", help="Name the recipes.")] = False
) -> None:
    """Train a model bundle."""
    if list_recipes:
        for recipe in recipes.registered_commands:
            assert recipe.callback
            print(f"{recipe.callback.__name__}: {recipe.callback.__doc__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        raise OncoDLError("Name a recipe. To see them, run: oncodl train --list")


@recipes.command()
def head(
    label_maps: Annotated[Path, typer.Argument(metavar="FOLDER", help="Whole-head maps, FreeSurfer-numbered.")],
    out: options.OutFolder,
    network: Annotated[
        list[str] | None, typer.Option(metavar="coarse|fine|organs|optics", help="By default, all four.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(min=0.001, help="For each network; by default 10.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="For each network, in place of a time.")] = None,
    start: Annotated[str, typer.Option("--from", metavar="MODEL", help="The bundle to start from.")] = "head",
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start from random weights.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Train the bundle in --out further.")] = False,
    learning_rate: Annotated[float | None, typer.Option(min=1e-8, max=1, help="The peak rate.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the simulation.")] = 0,
    device: options.DeviceOption = "auto",
) -> None:
    """The head networks, on CT and MR simulated from label maps."""
    from OncoDLLib.training.head import train_head
    from OncoDLLib.training.head_patches import LESSONS
    from OncoDLLib.training.loop import Budget

    bundle = train_head(
        label_maps,
        out,
        networks=[name.lower() for name in network or LESSONS],
        budget=Budget(steps or math.inf, 60 * (minutes or (math.inf if steps else _DEFAULT_MINUTES))),
        start=start,
        from_scratch=from_scratch,
        resume=resume,
        learning_rate=learning_rate,
        seed=seed,
        device=device,
        say=partial(print, flush=True),
    )
    print(f"Wrote {bundle.card.title}, which has not been measured. Try it with: --model {out}")
