"""A table of frames, in which a kernel finds where each event's decoding starts."""

import numpy as np

from streamgrad.jit import Array, inlined

NO_START = -1
LONGEST_FRAME = 36

# An event has a frame if the first `compared` bytes match. Its body starts after `length`.
_FRAME = np.dtype(
    [("compared", "i4"), ("length", "i4"), ("start", "i4"), ("bytes", "u1", (LONGEST_FRAME,))]
)
NO_FRAMES = np.zeros(0, _FRAME)


def with_frame(frames: Array, frame: bytes, start: int, length: int | None = None) -> Array:
    """The new one is tried first. `length` is for a frame of which only the start is given."""
    row = (len(frame), length or len(frame), start, list(frame.ljust(LONGEST_FRAME)))
    return np.concatenate([np.array([row], _FRAME), frames])


@inlined
def find_body(frames: Array, data: Array, position: int, length: int) -> tuple[int, int]:
    """The start that an event's frame was given, and where its body begins."""
    for number in range(len(frames)):
        frame, same = frames[number], 0
        if frame["length"] <= length:
            while same < frame["compared"] and data[position + same] == frame["bytes"][same]:
                same += 1
            if same == frame["compared"]:
                return frame["start"], position + frame["length"]
    return NO_START, position
