"""The scaling of a batch fit, which all of its events may inform."""

import itertools
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamgrad.events.reasons import OK
from streamgrad.events.spool import Spool
from streamgrad.events.stream import EventSlice
from streamgrad.features.classes import names_in, with_classes
from streamgrad.features.featurize import Featurizer
from streamgrad.features.rejects import RejectReport
from streamgrad.features.scaling import LateScaling, fit_scaling, merge_scaling, read_scaling
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.protocol.warm_up import WARM_UP_EVENTS

_EVENTS_IN_MEMORY = 10_000


def with_scaling(
    spec: Spec, slices: Iterator[EventSlice]
) -> tuple[Array, dict[str, str], Iterator[EventSlice]]:
    """A scaling for every number that varies anywhere, the classes' names, and the events again.

    The first usable events set it, as they do online. While there are too few of those, or some
    number has not varied, or a class may yet come, reading goes on, and the events wait on disk.
    """
    names: dict[str, str] = {}
    again = _read_until_scaled(spec, slices, names)
    scaling = next(again)
    return scaling, names, itertools.chain(again, slices)


def _read_until_scaled(
    spec: Spec, slices: Iterator[EventSlice], names: dict[str, str]
) -> Iterator[Any]:
    """Gives the scaling once it is settled, and then the events that were read for it."""
    featurizer, unscaled, rejects = Featurizer(spec), read_scaling(None, spec), RejectReport()
    held, stored, classes, count = [], [], [], 0
    with tempfile.TemporaryFile() as file:
        spool = Spool(file)

        def usable_numbers() -> Iterator[Array]:
            nonlocal count
            for events in slices:
                if count < _EVENTS_IN_MEMORY:
                    held.append(events)
                else:
                    stored.append((spool.write(events.cells), events.origin, events.rows))
                count += len(events.rows)
                for part, rows in featurizer.parts(events, unscaled, labelled=True):
                    rejects.note(featurizer, part, rows)
                    if spec.has_classes:
                        classes.append(rows.numbers[rows.status == OK, -1])
                        names.update(names_in(spec, part.cells, 0, rows) | names)
                    yield rows.numbers[rows.status == OK]

        first, found = np.empty((0, len(spec.numbers) + 2)), usable_numbers()
        while len(first) < WARM_UP_EVENTS and (numbers := next(found, None)) is not None:
            first = np.concatenate([first, numbers])
        if not len(first):
            raise rejects.none_usable(count)
        scaling = merge_scaling(unscaled, fit_scaling(first[:WARM_UP_EVENTS], spec))
        late = LateScaling(spec)
        for numbers in itertools.chain([first], found):
            late.observe(numbers, scaling)
            if not (late.is_watching(scaling := late.scaled(scaling)) or spec.has_classes):
                break
        if spec.has_classes:
            scaling = with_classes(scaling, spec, keys := np.concatenate(classes), keys)
        yield late.scaled(scaling, fewest=1)
        yield from held
        yield from (EventSlice(spool.read(at), origin, rows) for at, origin, rows in stored)
