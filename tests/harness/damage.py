"""Damage to a node's files, and small file systems to put them on."""

import contextlib
import errno
import os
import subprocess

import pytest


def segment_path(node, offset):
    size = node.settings["mappedFileSizeCommitLog"]
    return node.store / "commitlog" / f"{offset - offset % size:020}"


def overwrite(path, position, data):
    with open(path, "r+b", buffering=0) as file:
        file.seek(position)
        file.write(data)


def damage_log(node, offset, data=b"\xff" * 16):
    overwrite(segment_path(node, offset), offset % node.settings["mappedFileSizeCommitLog"], data)


def count(node, key):
    return int(node.client.runtime_info()[key])


def log_bytes(node, end, first=0):
    """The log's files as one run of bytes, from a segment's start up to an offset."""
    size = node.settings["mappedFileSizeCommitLog"]
    segments = (segment_path(node, base).read_bytes() for base in range(first, end, size))
    return b"".join(segments)[: end - first]


@contextlib.contextmanager
def small_file_system(folder, megabytes=16):
    folder.mkdir(exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("cannot mount a small file system")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    """Takes the last free block of a small file system, and returns the file that has them."""
    ballast = folder / "ballast"
    assert os.path.ismount(folder)
    with open(ballast, "ab", buffering=0) as file:
        try:
            while file.write(bytes(1 << 18)):
                pass
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    return ballast
