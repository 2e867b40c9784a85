"""What the caches did for a kernel's newest specialisation, under the names that existing programs read."""

import dataclasses


@dataclasses.dataclass
class TraceObservations:
    cache_key_generated: bool = False
    cache_validated: bool = False
    cache_loaded: bool = False
    cache_stored: bool = False


@dataclasses.dataclass
class CodeObservations:
    cache_hit: bool = False
