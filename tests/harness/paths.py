"""Where the binary, the reference files and the download cache are."""

import fcntl
import hashlib
import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GANTRY = Path(os.environ.get("GANTRY", ROOT / "build" / "gantry")).resolve()
SHARED = Path(os.environ.get("GANTRY_SHARED", ROOT.parent / "shared"))
NO_SHARED = "needs ../shared"  # The one reason to skip a test that CI accepts.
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


def built_from(name, sources, build):
    """Like cached(), with a new folder whenever the sources change."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return cached(f"{name}-{digest[:16]}", build)
