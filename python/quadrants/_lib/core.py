from quadrants.lang.arch import Arch, arch_from_name
from quadrants.lang.misc import Extension, is_extension_supported

__all__ = ["Arch", "Extension", "arch_from_name", "is_extension_supported"]
