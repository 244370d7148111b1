"""Set up OncoDL in .venv, then run it or its tests. It needs only Python, on Windows, Linux or macOS.

python run.py demo      any oncodl command
python run.py test      pytest, with any of its options
"""

import hashlib
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def install(extras: str) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes())
    stamp = ENVIRONMENT / f"installed-{extras}-{wanted.hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Installing OncoDL into {ENVIRONMENT}. The first time, this takes a few minutes.", flush=True)
    if not (ENVIRONMENT / "has-pip").exists():
        venv.create(ENVIRONMENT, with_pip=True)
        (ENVIRONMENT / "has-pip").touch()
    pip = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check"]
    if subprocess.call([*pip, "--constraint", "constraints.txt", "--editable", f".[{extras}]"], cwd=ROOT):
        sys.exit("The installation failed; pip's messages above say why. Run the command again to resume.")
    stamp.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file is what an older Python meets first
        sys.exit("OncoDL needs Python 3.11 or newer.")
    if arguments[:1] == ["test"]:
        install("desktop,cluster,train,dev")
        return subprocess.call([str(PYTHON), "-m", "pytest", *arguments[1:]], cwd=ROOT)
    install("desktop,train" if arguments[:1] in (["train"], ["evaluate"]) or "import" in arguments[:2] else "desktop")
    command = subprocess.Popen([str(PYTHON), "-P", "-m", "OncoDLLib.cli", *arguments])
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the command too, which needs time to clean up
    return command.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
