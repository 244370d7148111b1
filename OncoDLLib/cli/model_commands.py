"""The commands that make models, and that use those on tables."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from OncoDLLib.cli import options
from OncoDLLib.core.errors import OncoDLError

if TYPE_CHECKING:
    from OncoDLLib.models.bundle import Bundle

commands = typer.Typer()
recipes = typer.Typer(rich_markup_mode=None)
commands.add_typer(recipes, name="train")

_DEFAULT_MINUTES, _MOST_SHOWN = 10, 20
_Tables = Annotated[
    list[Path], typer.Argument(metavar="TABLE...", help="A site's own, or a folder of the publishers'.")
]


@commands.command()
def predict(
    task: Annotated[str, typer.Argument(metavar="hpv|pfs|renal")],
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="CSV or a workbook, with a row for each patient.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE.csv", help="The table to write.")],
    model: options.ModelOption = None,
    prevalence: Annotated[float | None, typer.Option(help="The local share of oropharyngeal cancers with HPV.")] = None,
) -> None:
    """Give each patient's HPV probability, risk of progression or renal mass risk, with its interval."""
    from OncoDLLib.workflow.outcomes.scoring import predict_table

    scored = predict_table(task, table, out, model=model, prevalence=prevalence)
    print(f"Scored {scored.count:,} patients into {out}", scored.model, sep="\n")
    if scored.unused_headings:
        print(f"Columns not used: {', '.join(scored.unused_headings)}")
    if scored.refusals:
        print(
            f"Not scored: {len(scored.refusals):,}. Each cause is in the table.",
            *scored.refusals[:_MOST_SHOWN],
            sep="\n",
        )


@commands.command()
def models(model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="A name or a folder.")] = None) -> None:
    """List the models that this site uses, or show one's card."""
    from OncoDLLib.models.bundle import SHIPPED_BUNDLES
    from OncoDLLib.workflow.settings import site_bundle

    for name in [model] if model else sorted(folder.name for folder in SHIPPED_BUNDLES.iterdir()):
        card = site_bundle(name).card
        print(f"{name}: {card.title} ({card.checksum[:12]})\n  {card.main_limit}")
        if model:
            results = (f"{one.data}: {one.result}" for one in card.results)
            print(f"Trained on: {card.training_data}", f"Licence: {card.licence}", *results, *card.limits, sep="\n")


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


@recipes.command()
def hippocampus(
    out: options.OutFolder,
    cohort: Annotated[Path | None, typer.Argument(metavar="[FOLDER]", help="Scans with both hippocampi.")] = None,
    accepted: Annotated[bool, typer.Option("--accepted", help="Use the cases that were accepted here.")] = False,
    modality: options.ModalityOption = None,
    test: Annotated[list[str] | None, typer.Option(metavar="PATIENT", help="To hold out; by default a fifth.")] = None,
    steps: Annotated[int, typer.Option(min=1)] = 300,
    start: Annotated[str, typer.Option("--from", metavar="MODEL", help="The bundle to start from.")] = "head",
    seed: Annotated[int, typer.Option(min=0, help="Of the split and the augmentation.")] = 0,
    device: options.DeviceOption = "auto",
) -> None:
    """The shipped hippocampus network, fine-tuned to a site's own contours."""
    if accepted == bool(cohort):
        raise OncoDLError("Give a folder of contoured scans, or --accepted.")
    from OncoDLLib.workflow.contoured_scans import accepted_scans, scans_in
    from OncoDLLib.workflow.fine_tuning import fine_tune_hippocampus

    scans, say = scans_in(cohort, modality) if cohort else list(accepted_scans()), partial(print, flush=True)
    _print_results(
        fine_tune_hippocampus(scans, out, steps=steps, test=test or (), start=start, seed=seed, device=device, say=say)
    )


@recipes.command()
def gtv(
    cases: Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder for each patient, with a PET and a mask.")],
    out: options.OutFolder,
    simulated_steps: Annotated[int, typer.Option(min=1, help="On simulated lesions alone.")] = 1200,
    steps: Annotated[int, typer.Option(min=1, help="With real tumours, for each fold and the final network.")] = 500,
    folds: Annotated[int, typer.Option(min=0, help="Of the cross-validation; 0 for none.")] = 4,
    leave_out: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A folder not to train on.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the simulation.")] = 0,
    device: options.DeviceOption = "auto",
) -> None:
    """The network that contours a PET lesion from a click, on simulated and real tumours."""
    from OncoDLLib.training.gtv import train_gtv

    how = {"simulated_steps": simulated_steps, "steps": steps, "folds": folds, "seed": seed}
    _print_results(
        train_gtv(cases, out, **how, leave_out=leave_out or (), device=device, say=partial(print, flush=True))
    )


@recipes.command()
def hpv(tables: _Tables, out: options.OutFolder) -> None:
    """HPV status in the oropharynx, from clinical values and the tumour's volume."""
    from OncoDLLib.training.head_neck import train_hpv

    _print_results(train_hpv(tables, out))


@recipes.command()
def pfs(tables: _Tables, out: options.OutFolder) -> None:
    """Progression-free survival in head and neck cancer, from the same."""
    from OncoDLLib.training.head_neck import train_pfs

    _print_results(train_pfs(tables, out))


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
