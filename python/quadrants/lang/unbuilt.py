"""Upstream's names that are missing here, so that using one says why."""

import sys

from quadrants.lang.suggestions import did_you_mean

_SPARSE = "is not available: Quadrants has no sparse, quantised or mesh storage"
_LINALG = "is not available: Quadrants has no sparse matrices or solvers; SciPy's work on the result of to_numpy()"
_INTERNAL = "is one of upstream's internals, which has no counterpart here"

_REASONS = {
    "qd": {
        _SPARSE: "BitpackedFields Mesh mesh_patch_idx MeshInstance sparse",
        _LINALG: "linalg sparse_matrix_builder",
        _INTERNAL: "DeviceCapability experimental Format",
        "is a deprecated spelling; use qd.graph.parallel or qd.graph.parallel_context": """graph_parallel
            graph_parallel_context""",
        "is a deprecated spelling; use @qd.kernel(fastcache=True)": "pure",
        "is not available: Quadrants draws no windows": "GUI ui",
    },
    "qd.types": {
        _SPARSE: "quant",
        _LINALG: "sparse_matrix_builder",
        _INTERNAL: "buffer_view_type BufferViewType compound_types enums ndarray_type utils",
    },
    "qd.simt": {_INTERNAL: "reductions sorting tile_slicing"},
    "qd.simt.block": {"is a deprecated spelling; use mem_fence": "mem_sync"},
    "qd.simt.grid": {"is a deprecated spelling; use mem_fence": "memfence"},
    "qd.simt.subgroup": {
        "is a deprecated spelling; use sync": "barrier",
        "is a deprecated spelling; use mem_fence": "memory_barrier",
        "is a deprecated spelling; use ballot": "ballot_full_subgroup",
    },
    "qd.algorithms": {
        "is deprecated; call qd.algorithms.sort in a kernel": "parallel_sort",
        "is deprecated; call qd.algorithms.exclusive_scan_add in a kernel": "PrefixSumExecutor",
    },
    "qd.tools": {"is not available: meshio writes such files from to_numpy()": "np2ply PLYWriter vtk write_vtk"},
    "qd.lang": {
        _INTERNAL: """any_array ast buffer_view common_ops graph_status intrinsics kernel_arguments kernel_checkpoint
            kernel_impl mesh runtime_ops shell snode source_builder stream struct"""
    },
}


def missing_attribute(owner: str, name: str) -> AttributeError:
    owners = (owner, "qd") if owner == "qd.lang" else (owner,)
    reasons = (reason for each in owners for reason, names in _REASONS.get(each, {}).items() if name in names.split())
    module = sys.modules["quadrants" + owner.removeprefix("qd")]
    # The import system asks for each submodule before it loads it, when not all names are there to be listed.
    is_loaded = not getattr(module.__spec__, "_initializing", False) and not name.startswith("_")
    reason = next(reasons, None) or f"does not exist{did_you_mean(name, dir(module) if is_loaded else ())}"
    # With `obj` given, Python adds no suggestion of its own.
    return AttributeError(f"{owner}.{name} {reason}", obj=None)
