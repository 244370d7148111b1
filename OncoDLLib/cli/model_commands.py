"""The commands that use, measure, list and import models."""

from pathlib import Path
from typing import Annotated

import typer

from OncoDLLib.cli import options
from OncoDLLib.cli.groups import group_with_fallback
from OncoDLLib.core.errors import OncoDLError

commands = typer.Typer()
models = typer.Typer(rich_markup_mode=None, cls=group_with_fallback("show"))
commands.add_typer(models, name="models")

_MOST_SHOWN = 20
_Model = Annotated[str, typer.Argument(metavar="MODEL", help="A name or a folder.")]


@commands.command()
def predict(
    task: Annotated[str, typer.Argument(metavar="hpv|pfs|renal")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE.csv", help="The table to write.")],
    table: Annotated[Path | None, typer.Argument(metavar="TABLE", help="CSV or a workbook, a row a patient.")] = None,
    images: Annotated[Path | None, typer.Option(metavar="FOLDER", help="A cohort, for a --model on images.")] = None,
    model: options.ModelOption = None,
    prevalence: Annotated[float | None, typer.Option(help="The local share of oropharyngeal cancers with HPV.")] = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Give each patient's HPV probability, risk of progression or renal mass risk, with its interval."""
    if images and model and prevalence is None:
        from OncoDLLib.workflow.learning.cohorts import Cohort
        from OncoDLLib.workflow.learning.predicting import predict_cohort

        scored = predict_cohort(task.lower(), Cohort(images, [table] if table else []), out, model, device=device)
    elif images or not table:
        raise OncoDLError("Give a table; or --images with a --model, which keeps the prevalence of its own cohort.")
    else:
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
def evaluate(
    model: _Model,
    out: options.OutFolder,
    cohort: Annotated[Path | None, typer.Argument(metavar="[COHORT]", help="A folder of scans, or a table.")] = None,
    table: options.TablesOption = None,
    accepted: options.AcceptedOption = False,
    compare: Annotated[list[str] | None, typer.Option(metavar="MODEL", help="Another, for a paired test.")] = None,
    modality: options.ModalityOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Measure a model on patients whom it has not seen, and write a report."""
    from OncoDLLib.cli.progress_bars import shown_progress
    from OncoDLLib.workflow.learning.cohorts import Cohort
    from OncoDLLib.workflow.learning.evaluating import evaluate as run

    patients = Cohort.given(cohort, table or (), accepted, modality)
    with shown_progress() as progress:
        results = run(
            model,
            patients,
            out,
            compare=compare or (),
            device=device,
            say=lambda line: print(line, flush=True),
            progress=progress,
        )
    print(*(f"{one.title}, {len(one.by_patient)} patients: {one}" for one in results if one.answers), sep="\n")
    print(f"Wrote {out / 'report.html'} and {out / 'patients.csv'}")


@models.callback(invoke_without_command=True)
def list_models(context: typer.Context) -> None:
    """List the models that this site uses; show one's card with oncodl models MODEL; import or remove one."""
    if context.invoked_subcommand:
        return
    from OncoDLLib.models.bundle import SHIPPED_BUNDLES
    from OncoDLLib.workflow import site_models
    from OncoDLLib.workflow.settings import named_bundle

    for name in [*sorted(folder.name for folder in SHIPPED_BUNDLES.iterdir()), *site_models.kept()]:
        card = named_bundle(name).card
        print(f"{name}: {card.title} ({card.checksum[:12]})\n  {card.main_limit}")


@models.command()
def show(model: _Model) -> None:
    """Show a model's card."""
    from OncoDLLib.workflow.settings import named_bundle

    card = named_bundle(model).card
    print(f"{model}: {card.title} ({card.checksum[:12]})\n  {card.main_limit}")
    results = (f"{one.data}: {one.result}" for one in card.results)
    print(f"Trained on: {card.training_data}", f"Licence: {card.licence}", *results, *card.limits, sep="\n")


@models.command("import")
def import_model(
    source: Annotated[Path, typer.Argument(metavar="FOLDER", help="nnU-Net v2 results, or a MONAI or OncoDL bundle.")],
    name: Annotated[str | None, typer.Option(help="By default, the folder's.")] = None,
    channels: Annotated[str, typer.Option(metavar="CT,PT", help="Which image each input is.")] = "",
    label: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A label that is tumour.")] = None,
    orientation: Annotated[str, typer.Option(metavar="LPS", help="Of nnU-Net's training files, by i, j and k.")] = "",
) -> None:
    """Add a model to the panels."""
    from OncoDLLib.training.importing.foreign import Choices
    from OncoDLLib.workflow.learning.importing import import_model as run

    print(run(source, name, Choices(channels.replace(",", " ").split(), label or (), orientation.upper())))


@models.command()
def remove(name: str) -> None:
    """Take a model out of the panels, and delete this site's copy of it."""
    from OncoDLLib.workflow.site_models import withdraw

    withdraw(name)
    print(f"Removed {name}.")
