"""Where the icons, protocols and model bundles are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]

# A wheel holds Resources inside the package; a checkout and a Slicer install hold it alongside.
RESOURCES = _PACKAGE / "Resources" if (_PACKAGE / "Resources").is_dir() else _PACKAGE.parent / "Resources"
