"""An upgrade runs the new code, wherever the package is installed."""

import ast
import importlib
import os
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamgrad
from streamgrad.jit.cache import imported_by

MODULES = {
    "constants": "FACTOR = 2",
    "callee": """
from streamgrad.jit import inlined
from streamgrad import (
    constants,
)

@inlined
def scaled(x):
    return x * constants.FACTOR + 0
""",
    "caller": """
from streamgrad.callee import scaled
from streamgrad.jit import kernel

@kernel
def run(x):
    return scaled(x)
""",
    "bystander": "",
}


@pytest.fixture
def install(tmp_path):
    """A copy of the package, with a kernel whose callee and constant are in other files."""
    package = tmp_path / "site" / "streamgrad"
    leaves_out = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(streamgrad.__file__).parent, package, ignore=leaves_out)
    for name, source in MODULES.items():
        (package / f"{name}.py").write_text(source)
    (tmp_path / "tmp").mkdir()
    return package


def run_kernel(package):
    """Its result, and whether it had to be compiled. The user has no home folder."""
    environment = {"HOME": "/dev/null/none", "TMPDIR": package.parent.parent / "tmp"}
    script = "from streamgrad.caller import run; print(run(10))"
    done = subprocess.run(
        [sys.executable, "-B", "-c", script],
        cwd=package.parent,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout), "Compiling" in done.stderr


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_a_kernel_follows_its_callees_and_their_constants(install):
    assert run_kernel(install) == (20, True)
    (install / "bystander.py").write_text("UNUSED = 1")
    assert run_kernel(install) == (20, False)
    edit(install / "callee.py", "+ 0", "+ 1")
    assert run_kernel(install) == (21, True)
    edit(install / "constants.py", "2", "3")
    assert run_kernel(install) == (31, True)
    (kept,) = install.rglob("*.nbc")
    kept.write_bytes(kept.read_bytes()[:-100])
    assert run_kernel(install) == (31, True)


def test_an_install_that_cannot_be_written_to_needs_no_home_folder(install):
    (install / "__pycache__").touch()  # stops root too, which permissions do not
    assert run_kernel(install) == (20, True)
    assert run_kernel(install) == (20, False)
    # Kernels that another user could have put there are not run.
    (install.parent.parent / "tmp" / f"streamgrad-{os.getuid()}").chmod(0o777)
    assert run_kernel(install) == (20, True)


def test_the_key_sees_every_import():
    for found in pkgutil.walk_packages(streamgrad.__path__, "streamgrad."):
        if found.name.endswith("__main__"):
            continue
        source = Path(importlib.import_module(found.name).__file__).read_text()
        for node in ast.parse(source).body:
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("streamgrad") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level
                assert "streamgrad" not in node.module or node.module in imported_by(found.name)
