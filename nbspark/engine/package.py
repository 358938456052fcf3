"""Getting this package to executors that do not have it."""

import atexit
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from weakref import WeakSet

_ROOT = Path(__file__).parent.parent
_shipped: "WeakSet[Any]" = WeakSet()


def build_zip(path: Path) -> Path:
    """The zip for --py-files. It is pure Python, so executors need only NumPy and pyarrow."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(_ROOT.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                archive.write(file, file.relative_to(_ROOT.parent))
    return path


def ship(host: Any, connect: bool) -> None:
    """Local workers share the driver's packages, and a package that runs from a zip came by --py-files."""
    if host in _shipped or not _ROOT.is_dir() or (not connect and host.master.split("[")[0] == "local"):
        return
    folder = tempfile.mkdtemp(prefix="nbspark-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    archive = str(build_zip(Path(folder) / "nbspark-package.zip"))
    if connect:
        host.addArtifacts(archive, pyfile=True)
    else:
        host.addPyFile(archive)
    _shipped.add(host)
