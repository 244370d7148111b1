"""oncodl train."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from OncoDLLib.cli import options
from OncoDLLib.cli.groups import group_with_fallback
from OncoDLLib.core.errors import OncoDLError

if TYPE_CHECKING:
    from OncoDLLib.models.bundle import Bundle

commands = typer.Typer()
recipes = typer.Typer(rich_markup_mode=None, cls=group_with_fallback("RECIPE"))
commands.add_typer(recipes, name="train")

_DEFAULT_MINUTES = 10
_Tables = Annotated[
    list[Path], typer.Argument(metavar="TABLE...", help="A site's own, or a folder of the publishers'.")
]
_Test = Annotated[list[str] | None, typer.Option(metavar="PATIENT", help="To hold out; by default a share of them.")]
_Seed = Annotated[int, typer.Option(min=0, help="Of the split, the weights and the augmentation.")]


@recipes.callback(invoke_without_command=True)
def train(
    context: typer.Context, list_recipes: Annotated[bool, typer.Option("--list", help="Name the recipes.")] = False
) -> None:
    """Train a model bundle."""
    if list_recipes:
        from OncoDLLib.models.recipe import Recipe

        for command in recipes.registered_commands[1:]:
            assert command.callback
            print(f"{command.callback.__name__}: {command.callback.__doc__}")
        for one in map(Recipe.named, Recipe.names()):
            print(f"{one.name}: {one.title}{f' ({one.source})' * bool(one.source)}.")
        raise typer.Exit
    if context.invoked_subcommand is None:
        raise OncoDLError("Name a recipe. To see them, run: oncodl train --list")


@recipes.command("RECIPE")
def by_recipe(
    recipe: Annotated[str, typer.Argument(metavar="", hidden=True)],
    out: options.OutFolder,
    cohort: Annotated[Path | None, typer.Argument(metavar="[COHORT]", help="DICOM or image files.")] = None,
    table: options.TablesOption = None,
    accepted: options.AcceptedOption = False,
    modality: options.ModalityOption = None,
    changes: Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Such as folds=5.")] = None,
    weights: Annotated[str | None, typer.Option(metavar="FILE|NAME", help="Pretrained, or a bundle to tune.")] = None,
    test: _Test = None,
    test_centre: Annotated[list[str] | None, typer.Option(metavar="CENTRE", help="To hold out whole.")] = None,
    outer_folds: Annotated[int, typer.Option(min=0, help="Nested cross-validation, which tests everyone.")] = 0,
    by_centre: Annotated[bool, typer.Option("--by-centre", help="The same, with a centre as each fold.")] = False,
    ablations: Annotated[bool, typer.Option(help="Also fit image-only and clinical-only models.")] = True,
    seed: _Seed = 0,
    device: options.DeviceOption = "auto",
) -> None:
    """Any other recipe of --list, or a recipe file: train, test, and offer the model in the panels."""
    from OncoDLLib.models.recipe import Recipe

    chosen = Recipe.named(recipe, changes or ())  # before torch loads, so that a mistake is told at once
    from OncoDLLib.cli.progress_bars import shown_progress
    from OncoDLLib.training.splits import Holdout
    from OncoDLLib.workflow.learning.cohorts import Cohort
    from OncoDLLib.workflow.learning.runs import train as run

    patients = Cohort.given(cohort, table or (), accepted, modality)
    holdout = Holdout(test or (), test_centre or (), outer_folds, by_centre)
    how: dict[str, Any] = {"weights": weights, "ablations": ablations, "seed": seed, "device": device}
    with shown_progress() as progress:
        bundle = run(chosen, patients, out, holdout, **how, say=_say, progress=progress)
    if bundle:
        _print_results(bundle)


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
    from OncoDLLib.training.schedules import Budget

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
        say=_say,
    )
    print(f"Wrote {bundle.card.title}, which has not been measured. Try it with: --model {out}")


@recipes.command()
def hippocampus(
    out: options.OutFolder,
    cohort: Annotated[Path | None, typer.Argument(metavar="[FOLDER]", help="Scans with both hippocampi.")] = None,
    accepted: options.AcceptedOption = False,
    modality: options.ModalityOption = None,
    test: _Test = None,
    steps: Annotated[int, typer.Option(min=1)] = 300,
    start: Annotated[str, typer.Option("--from", metavar="MODEL", help="The bundle to start from.")] = "head",
    seed: _Seed = 0,
    device: options.DeviceOption = "auto",
) -> None:
    """Short for hippocampus-fine-tune."""
    how: dict[str, Any] = {"weights": start, "test": test, "seed": seed, "device": device}
    by_recipe("hippocampus-fine-tune", out, cohort, None, accepted, modality, [f"steps={steps}"], **how)


@recipes.command()
def gtv(
    cases: Annotated[Path, typer.Argument(metavar="FOLDER", help="DICOM or files, with a PET and a GTV each.")],
    out: options.OutFolder,
    simulated_steps: Annotated[int, typer.Option(min=1, help="On simulated lesions alone.")] = 1200,
    steps: Annotated[int, typer.Option(min=1, help="With real tumours, for each fold and the final network.")] = 500,
    folds: Annotated[int, typer.Option(min=0, help="Of the cross-validation; 0 for none.")] = 4,
    leave_out: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A patient not to train on.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the simulation.")] = 0,
    device: options.DeviceOption = "auto",
) -> None:
    """The network that contours a PET lesion from a click, on simulated and real tumours."""
    from OncoDLLib.training.gtv import train_gtv
    from OncoDLLib.workflow.learning.cohorts import Cohort
    from OncoDLLib.workflow.learning.tumours import tumours_by_patient

    patients = tumours_by_patient(Cohort(cases), leave_out or (), _say)
    how = {"simulated_steps": simulated_steps, "steps": steps, "folds": folds, "seed": seed}
    _print_results(train_gtv(patients, out, **how, device=device, say=_say))


@recipes.command()
def hpv(tables: _Tables, out: options.OutFolder) -> None:
    """HPV status in the oropharynx, from clinical values and the tumour's volume."""
    from OncoDLLib.training.head_neck import train_hpv

    _print_results(train_hpv(tables, out))


@recipes.command()
def pfs(
    tables: _Tables,
    out: options.OutFolder,
    kind: Annotated[str, typer.Option(metavar="cox|discrete-time", help="By default, the better of the two.")] = "",
) -> None:
    """Progression-free survival in head and neck cancer, from the same."""
    from OncoDLLib.training.head_neck import train_pfs

    _print_results(train_pfs(tables, out, kind=kind))


@recipes.command()
def renal(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="With each patient's AUA class.")],
    out: options.OutFolder,
    test: Annotated[list[Path] | None, typer.Option(metavar="TABLE", help="Further patients to test on.")] = None,
) -> None:
    """The AUA risk class of a renal mass, from its size and clinical values."""
    from OncoDLLib.training.renal import train_renal

    _print_results(train_renal(table, out, test or ()))


def _print_results(bundle: "Bundle") -> None:
    print(*(f"{one.data}: {one.result}" for one in bundle.card.results), f"Wrote {bundle.folder}", sep="\n")


def _say(line: str) -> None:
    print(line, flush=True)
