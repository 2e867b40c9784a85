"""Only here so that importing it gives the reason."""

from quadrants.lang import unbuilt

raise ImportError(str(unbuilt.missing_attribute("qd", "linalg")), name=__name__)
