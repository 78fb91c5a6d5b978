"""A counting pipeline with a window too, which several workers fill at once."""

import numpy as np

from streamgrad.features.computed.lanes import lanes_of
from streamgrad.model.file import load_state
from testbed.computed import window_totals
from testbed.counted_pipeline import CountedPipeline

# The window gives no feature, so the weights still count events.
_TABLES = """
[derived]
group = "id % 997"
nothing = "total / 0"
[windows]
total = { by = "group", over = "3660d", sum = "id" }
"""


class CountedWindows(CountedPipeline):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.edit('["id"]', '["id", "nothing"]')
        self.edit("[sync]", f"{_TABLES}[sync]\nalone_rate = 0")

    def check(self):
        super().check()
        model = load_state(self.folder / "counted")
        end = model.windows["time"].max()
        totals = window_totals(model.windows, lanes_of(model.spec).lanes, end)
        ids = np.arange(self.events)
        # In the minutes of a run, ten years' decay takes far less than one event.
        np.testing.assert_allclose(
            sorted(totals.values()), np.sort(np.bincount(ids % 997, ids)), rtol=2e-6
        )
