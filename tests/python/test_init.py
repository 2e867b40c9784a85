"""`qd.init`: options, the environment, the choice of arch and versions."""

import os

import pytest

import quadrants as qd

# fmt: off
OPTIONS = dict(
    default_fp=qd.f64, default_ip=qd.i64, debug=True, assertions=False, check_out_of_bound=False, fast_math=False,
    random_seed=7, cpu_max_num_threads=1, num_compile_threads=1, log_level=qd.ERROR, unrolling_limit=0,
    offline_cache=False, offline_cache_file_path="cache", short_circuit_operators=False, print_full_traceback=True,
    raise_on_templated_floats=True, ad_stack_experimental_enabled=True, ad_stack_size=64, kernel_profiler=True,
    default_gpu_block_dim=64, default_cpu_block_dim=8, advanced_optimization=False, cfg_optimization=False,
    force_scalarize_matrix=True, opt_level=0, real_matrix_scalarize=False, flatten_if=True, make_thread_local=False,
    make_block_local=False, demote_dense_struct_fors=False, cache_loop_invariant_global_vars=False,
    half2_vectorization=True, device_memory_GB=0.5, device_memory_fraction=0.5, cuda_stack_limit=8192, gpu_max_reg=64,
    max_block_dim=256, saturating_grid_dim=8, verbose=False, gdb_trigger=True, debug_dump_path="dump",
    ad_stack_sparse_threshold_bytes=1, print_ir=True, print_kernel_asm=True, offline_cache_cleaning_policy="lru",
    quant_opt_store_fusion=False, make_mesh_block_local=False, mesh_localize_to_end_mapping=False,
    external_metal_command_queue=0,
)
# fmt: on


@pytest.fixture(autouse=True)
def clean_slate(monkeypatch):
    for name in list(os.environ):
        if name.startswith("QD_") and name != "QD_VERIFY":
            monkeypatch.delenv(name)
    yield
    qd.reset()
    qd.set_logging_level(qd.INFO)


@qd.kernel
def third(x: float) -> float:
    return x / 3


@pytest.mark.parametrize("name", OPTIONS)
def test_option_is_accepted(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    qd.init(print_non_pure=True, src_ll_cache=False, **{name: OPTIONS[name]})
    assert getattr(qd.cfg, name) == OPTIONS[name]
    assert third(6) == 2


def test_defaults_return_with_each_init(capsys):
    qd.init(default_fp=qd.f64, fast_math=False, log_level=qd.WARN)
    assert third(1) == 1 / 3
    qd.init()
    assert third(1) != 1 / 3
    assert (qd.cfg.arch, qd.cfg.default_fp, qd.cfg.default_ip) == (qd.cpu, qd.f32, qd.i32)
    assert qd.cfg.fast_math and qd.cfg.check_out_of_bound and not qd.cfg.debug
    assert capsys.readouterr().out == f"[Quadrants] Starting on arch={qd.cpu.name}\n"


def test_nothing_runs_before_init():
    qd.init()
    assert third(3) == 1
    qd.reset()
    assert qd.cfg is None
    with pytest.raises(qd.QuadrantsRuntimeError, match="init"):
        third(3)


@pytest.mark.parametrize(
    "options, error",
    [
        ({"fastmath": True}, KeyError),
        ({"default_up": qd.u32}, KeyError),
        ({"default_fp": qd.i32}, ValueError),
        ({"cpu_max_num_threads": 0}, ValueError),
        ({"log_level": "loud"}, ValueError),
        ({"arch": "cpu"}, TypeError),
    ],
)
def test_bad_option_leaves_the_program_running(options, error):
    qd.init()
    kept = qd.field(int, ())
    with pytest.raises(error):
        qd.init(**options)
    assert kept[None] == 0


def test_debug_forces_bounds_checks():
    qd.init(debug=True, check_out_of_bound=False)
    assert qd.cfg.check_out_of_bound


def test_templated_floats_can_be_refused():
    @qd.kernel
    def bake(x: qd.template()) -> float:
        return x

    qd.init(raise_on_templated_floats=True)
    assert bake(1) == 1
    with pytest.raises(ValueError, match="'x'"):
        bake(1.5)


@pytest.mark.parametrize(
    "name, text, value, argument",
    [
        ("debug", "1", True, False),
        ("fast_math", "0", False, True),
        ("random_seed", "12", 12, 3),
        ("device_memory_GB", "2.5", 2.5, 1),
        ("log_level", "error", "error", "warn"),
        ("default_fp", "64", qd.f64, qd.f32),
        ("default_ip", "64", qd.i64, qd.i32),
    ],
)
def test_environment_yields_to_an_argument(name, text, value, argument, monkeypatch, capfd):
    variable = f"QD_{name.upper()}"
    monkeypatch.setenv(variable, text)
    qd.init(**{name: argument})
    assert getattr(qd.cfg, name) == argument
    assert variable in capfd.readouterr().err
    qd.init()
    assert getattr(qd.cfg, name) == value


@pytest.mark.parametrize("variable", ["QD_DEBUG", "QD_RANDOM_SEED", "QD_DEFAULT_FP", "QD_ARCH"])
def test_bad_environment_variable_is_named(variable, monkeypatch):
    monkeypatch.setenv(variable, "maybe")
    with pytest.raises(ValueError, match=variable):
        qd.init()


def test_arch_variable_beats_the_argument(monkeypatch):
    monkeypatch.setenv("QD_ARCH", qd.cpu.name)
    qd.init(qd.metal, enable_fallback=False)
    assert qd.cfg.arch == qd.cpu


def test_fallback(capfd):
    qd.init([qd.metal, qd.cpu], enable_fallback=False)
    assert (qd.cfg.arch, capfd.readouterr().err) == (qd.cpu, "")
    qd.init(qd.metal)
    assert qd.cfg.arch == qd.cpu and "metal" in capfd.readouterr().err
    with pytest.raises(RuntimeError, match="metal"):
        qd.init(qd.metal, enable_fallback=False)


def test_require_version():
    major, minor, patch = qd.__version__
    assert qd.__version_str__ == f"{major}.{minor}.{patch}"
    for version in qd.__version_str__, f"{major}.{minor}", f"{major}.{minor - 1}.99":
        qd.init(require_version=version)
    for version in f"{major - 1}.0.0", f"{major + 1}.0.0", f"{major}.{minor + 1}.0", f"{major}.{minor}.{patch + 1}":
        with pytest.raises(RuntimeError, match=version):
            qd.init(require_version=version)


def test_logging_level():
    qd.init(log_level=qd.WARN)
    assert [qd.is_logging_effective(level) for level in (qd.INFO, qd.WARN, qd.ERROR)] == [False, True, True]
