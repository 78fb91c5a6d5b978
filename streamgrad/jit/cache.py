"""Keeps compiled kernels on disk, under a key of all the sources that go into them.

numba's own cache looks only at a kernel's own file, and needs a folder that it can write to.
"""

import logging
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from xxhash import xxh3_64_hexdigest

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from (streamgrad[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        # Now, since an upgrade may replace the files under a process that runs the old code.
        self._sources = _digest_of_sources(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole compiler, which takes longer than most commands."""
        name = self._file_name(signature, context.codegen())
        for folder in _folders():
            with suppress(OSError):
                checksum, _, stored = (folder / name).read_bytes().partition(b"\n")
                if checksum == xxh3_64_hexdigest(stored).encode():
                    _trace("loaded from", folder / name)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(stored))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{self._name} holds addresses of this process, so it cannot be kept")
        name = self._file_name(signature, compiled.codegen)
        stored = serialize.dumps(compiled._reduce())
        for folder in _folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                draft = folder / f"{name}.{os.urandom(4).hex()}"
                draft.write_bytes(b"%b\n%b" % (xxh3_64_hexdigest(stored).encode(), stored))
                draft.replace(folder / name)
                _trace("saved to", folder / name)
                self._remove_outdated(folder)
                return
        _warn_of_no_folder()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        settings = numba.__version__, sys.version_info[:2], numba.config.BOUNDSCHECK
        # An argument's class may bring code of its own, by `implements`.
        owners = [kind.instance_class for kind in signature if hasattr(kind, "instance_class")]
        brought = [_digest_of_sources(owner.__module__) for owner in owners]
        variant = repr((list(map(str, signature)), brought, codegen.magic_tuple(), settings))
        return f"{self._name}-{self._sources}-{xxh3_64_hexdigest(variant.encode())}.nbc"

    def _remove_outdated(self, folder: Path) -> None:
        for path in folder.glob(f"{self._name}-*"):
            if self._sources not in path.name:
                path.unlink(missing_ok=True)


def imported_by(module: str) -> set[str]:
    """The module, and all of ours that its top level imports, however indirectly."""
    found, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += _read_module(name)[1]
    return found


@cache
def _read_module(module: str) -> tuple[str, list[str]]:
    """A digest of its source, and the modules that it imports."""
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    imports = []
    for parent, names in _IMPORT.findall(source.decode()):
        children = (f"{parent}.{name}" for name in re.findall(r"\w+", names))
        imports += [parent, *filter(sys.modules.__contains__, children)]
    return xxh3_64_hexdigest(source), imports


@cache
def _digest_of_sources(module: str) -> str:
    digests = (_read_module(name)[0] for name in sorted(imported_by(module)))
    return xxh3_64_hexdigest("".join(digests).encode())


def _folders() -> Iterator[Path]:
    """Kernels are read from any of these, and written to the first that takes them."""
    install = xxh3_64_hexdigest(bytes(_PACKAGE))
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, f"streamgrad-{install}")
    yield _PACKAGE / "__pycache__" / "kernels"
    from platformdirs import user_cache_path

    if (own := user_cache_path("streamgrad")).is_absolute():  # it is not without a home folder
        yield own / "kernels" / install
    with suppress(OSError):
        private = Path(tempfile.gettempdir(), f"streamgrad-{os.getuid()}")
        private.mkdir(0o700, exist_ok=True)
        found = private.lstat()
        if found.st_uid == os.getuid() and not found.st_mode & 0o077:  # we run what it holds
            yield private / install


def _trace(action: str, path: Path) -> None:
    if numba.config.DEBUG_CACHE:
        print(f"[cache] data {action} '{path}'")


@cache
def _warn_of_no_folder() -> None:
    log.warning("No folder takes the kernels, so each start compiles them; set NUMBA_CACHE_DIR")
