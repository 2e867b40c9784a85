"""Operations on whole arrays, as in the Python array API standard. Inside `@qd.fuse` they are recorded and fused."""

# ruff: noqa: F403

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from quadrants.ops import contractions, elementwise, formulas, manipulation, types
from quadrants.ops.contractions import *
from quadrants.ops.elementwise import *
from quadrants.ops.formulas import *
from quadrants.ops.manipulation import *
from quadrants.ops.types import *
from quadrants.types.scalars import float16 as float16
from quadrants.types.scalars import float32 as float32
from quadrants.types.scalars import float64 as float64
from quadrants.types.scalars import int8 as int8
from quadrants.types.scalars import int16 as int16
from quadrants.types.scalars import int32 as int32
from quadrants.types.scalars import int64 as int64
from quadrants.types.scalars import u1 as bool  # noqa: F401
from quadrants.types.scalars import uint8 as uint8
from quadrants.types.scalars import uint16 as uint16
from quadrants.types.scalars import uint32 as uint32
from quadrants.types.scalars import uint64 as uint64

newaxis = None

__all__: list[str] = []
__all__ += contractions.__all__
__all__ += elementwise.__all__
__all__ += formulas.__all__
__all__ += manipulation.__all__
__all__ += types.__all__
