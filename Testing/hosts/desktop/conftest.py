import pytest


@pytest.fixture(scope="session")
def one_window(qt_application):
    from OncoDLLib.hosts.desktop.application import application
    from OncoDLLib.hosts.desktop.window import MainWindow

    application()
    window = MainWindow()
    window.show()
    yield window
    window.close()


@pytest.fixture
def window(one_window):
    yield one_window
    one_window.workspace.close()


@pytest.fixture(scope="session")
def mouse(qt_application):
    from Testing.support import desktop

    return desktop
