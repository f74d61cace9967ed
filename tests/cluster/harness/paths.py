"""Where the binary, the reference files and the download cache are."""

import fcntl
import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
GANTRY = Path(os.environ.get("GANTRY", ROOT / "build" / "gantry")).resolve()
SHARED = Path(os.environ.get("GANTRY_SHARED", ROOT.parent / "shared"))
CACHE = Path(os.environ.get("GANTRY_TEST_CACHE", Path.home() / ".cache" / "gantry-tests"))


def cached(name, build):
    """Returns the folder CACHE/name, which build(folder) fills once for all parallel runs."""
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            (folder / ".complete").touch()
    return folder
