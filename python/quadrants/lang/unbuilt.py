"""The names of the language that are still to come, so that using one says so."""

_NAMES = {
    "qd": """ad algorithms aot axes BitpackedFields Backend BufferView checkpoint clock_counter clock_freq_hz
        create_event create_stream dataclass dump_compile_config eig extension f16 FieldsBuilder float16
        graph i ij ijk ijkl is_extension_enabled j k l linalg make_spd Mesh perf_dispatch profiler
        real_func ref root solve sparse stream_parallel Struct sym_eig Tensor tensor tools wrap""".split(),
    "qd.types": "f16 float16 quant sparse_matrix_builder struct".split(),
    "qd.simt": "subgroup Tile16x16 Tile32x32 warp".split(),
    "qd.simt.block": """exclusive_add exclusive_max exclusive_min exclusive_scan inclusive_add inclusive_max
        inclusive_min inclusive_scan radix_rank_match_atomic_or reduce reduce_add reduce_all reduce_all_add
        reduce_all_max reduce_all_min reduce_max reduce_min sync_all_nonzero sync_any_nonzero
        sync_count_nonzero""".split(),
    "container": """dual from_torch get_scalar_field grad has_dual has_grad layout parent snode to_dlpack
        to_torch""".split(),
}


def missing_attribute(owner: str, name: str) -> AttributeError:
    state = "is not implemented yet" if name in _NAMES[owner] else "does not exist"
    return AttributeError(f"{owner}.{name} {state}")
