"""The places on the axes of `measures.safetensors`, between the item and the layer."""

from enum import IntEnum


class Under(IntEnum):
    BASELINE = 0
    CONDITION = 1


class Shown(IntEnum):
    CLEAN = 0
    CORRUPTED = 1
    BLANK = 2
