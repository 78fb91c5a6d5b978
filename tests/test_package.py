import doctest
import importlib
import pkgutil
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def test_the_examples_in_docstrings_hold():
    attempted = 0
    for package in SETUP["packages"]:
        for found in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
            result = doctest.testmod(importlib.import_module(found.name))
            assert not result.failed, found.name
            attempted += result.attempted
    assert attempted


def test_every_folder_of_source_goes_into_the_wheel():
    packages = {
        ".".join([name, *path.parent.relative_to(ROOT / folder).parts])
        for name, folder in SETUP["package-dir"].items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert packages == set(SETUP["packages"])
