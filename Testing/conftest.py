import importlib.util
import os

import pytest
from hypothesis import HealthCheck, settings

from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.review import Review
from Testing.support import geometry
from Testing.support.data import dicom_case, require
from Testing.support.display import virtual_display

if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_data_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ONCODL_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def planning_ct():
    return open_image(dicom_case("rt-headneck-ihero"))


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    from OncoDLLib.workflow.demo import write_demo_patient

    return write_demo_patient(tmp_path_factory.mktemp("demo"))


@pytest.fixture
def image(tmp_path):
    return geometry.phantom(tmp_path / "CT")


@pytest.fixture
def review(image):
    with Review(image) as opened:
        opened.propose(geometry.two_balls(image.volume.grid))
        yield opened


@pytest.fixture(scope="session")
def qt_application():
    require(importlib.util.find_spec("PySide6"), "the desktop extra")
    with virtual_display():
        from qtpy.QtWidgets import QApplication

        yield QApplication.instance() or QApplication([])
