"""One feature through the API or the panels, in the folder that the interfaces benchmark made. Prints its seconds."""

import sys
import time
from pathlib import Path

from OncoDLLib.core.files import data_folder
from OncoDLLib.workflow.images import find_sources, open_image

COMMANDS = {
    "hippocampus": "contour head --protocol hippocampus --out OUT",
    "whole-brain": "contour head --protocol whole-brain --out OUT",
    "gtv": "contour pet --protocol gtv --out OUT",
    "perfusion": "perfusion 4dct --out OUT",
    "compare": "compare head/a.dcm head/b.dcm",
    "dvh": "dvh head/a.dcm head/dose.dcm",
    "predict": "predict hpv table.csv --out OUT/hpv.csv",
}


def through_the_api(feature):
    from OncoDLLib.workflow.outcomes.scoring import predict_table
    from OncoDLLib.workflow.qa.comparison import compare
    from OncoDLLib.workflow.qa.contour_sets import ContourSet
    from OncoDLLib.workflow.qa.plan_check import PlanCheck, open_dose

    if feature == "compare":
        return lambda: compare(*(ContourSet.open(Path(f"head/{name}.dcm")) for name in "ab"))
    if feature == "dvh":
        return lambda: PlanCheck.of(ContourSet.open(Path("head/a.dcm")), open_dose(Path("head/dose.dcm")))
    if feature == "predict":
        return lambda: predict_table("hpv", Path("table.csv"), data_folder() / "hpv.csv")

    from OncoDLLib.workflow import lung_function
    from OncoDLLib.workflow.contouring import contour
    from OncoDLLib.workflow.export import export_structures
    from OncoDLLib.workflow.lung_mapping import map_lungs

    def perfuse():
        phases = lung_function.exhale_and_inhale(lung_function.phases_in(find_sources(Path("4dct"))))
        map_lungs(*(one.volume for one in phases))[0].function.well_perfused()

    def contour_and_export():
        image = open_image("pet/CT" if feature == "gtv" else "head")
        seen = open_image("pet/PT") if feature == "gtv" else image
        proposal = contour(seen.volume, feature, onto=image.volume)
        export_structures(image, proposal.structures, data_folder(), reviewed=False)

    return perfuse if feature == "perfusion" else contour_and_export


def through_the_panels(feature):
    from OncoDLLib.hosts.desktop.application import application
    from OncoDLLib.hosts.desktop.window import MainWindow
    from Testing.support.display import click, settle

    application()
    window = MainWindow()
    window.show()
    workspace, panel = window.workspace, window.panel
    workspace.worker.call("write_demo_patient", data_folder() / "demo")  # returns once torch is loaded

    def act():
        folder = {"gtv": "pet", "perfusion": "4dct"}.get(feature, "head")
        workspace.open_path(Path(folder), series="1" if feature == "perfusion" else None)
        settle(workspace)
        if feature in ("hippocampus", "whole-brain", "gtv"):
            workspace.contour(feature)
        elif feature == "compare":
            workspace.checking.compare(*workspace.checking.sets)
        else:
            click(panel.lungs.map_button if feature == "perfusion" else panel.dose.evaluate_button)
        settle(workspace)
        assert not workspace.error, workspace.error

    return act


if __name__ == "__main__":
    job = (through_the_api if sys.argv[2] == "api" else through_the_panels)(sys.argv[1])
    started = time.perf_counter()
    job()
    print(time.perf_counter() - started, flush=True)
