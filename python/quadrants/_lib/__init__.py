"""Names that existing programs import from upstream's native module."""

from quadrants._lib import core as core
