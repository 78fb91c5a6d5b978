import doctest
import importlib
import pkgutil

import streamgrad


def test_the_examples_in_docstrings_hold():
    attempted = 0
    for found in pkgutil.walk_packages(streamgrad.__path__, "streamgrad."):
        result = doctest.testmod(importlib.import_module(found.name))
        assert not result.failed, found.name
        attempted += result.attempted
    assert attempted
