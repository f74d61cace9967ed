"""The release before this one, built from the project's own history."""

import os
import shutil

from .maven import run_tool
from .paths import ROOT, cached

RELEASE = "46bb12b"


def released_binary():
    def build(folder):
        source, archive = folder / "source", folder / "source.tar"
        run_tool(["git", "-C", ROOT, "archive", "--output", archive, RELEASE])
        shutil.unpack_archive(archive, source)
        run_tool(["cmake", "-S", source, "-B", source / "build", "-DGANTRY_LTO=OFF"])
        run_tool(["cmake", "--build", source / "build", "-t", "gantry", "-j", str(os.cpu_count())])
        shutil.copy(source / "build" / "gantry", folder)
        shutil.rmtree(source)
        archive.unlink()

    return cached(f"release-{RELEASE}", build) / "gantry"
