import os
import textwrap

import pytest

import quadrants as qd

pytest_plugins = ["pytester"]


@pytest.fixture
def calls(monkeypatch):
    """Pretend that the CPU and CUDA work and AMDGPU does not. The value lists the calls of `init` and `reset`."""
    log = []
    monkeypatch.setattr(qd.Arch, "unavailable_reason", lambda arch: "no driver" if arch == qd.Arch.amdgpu else None)
    monkeypatch.setattr(qd.Arch, "device_name", lambda arch: "Some GPU")
    monkeypatch.setattr(qd, "init", lambda **options: log.append(options))
    monkeypatch.setattr(qd, "reset", lambda: log.append("reset"))
    return log


@pytest.fixture
def run(pytester):
    def run(source, *args):
        pytester.makepyfile("import os\nimport pytest\nimport quadrants as qd\n" + textwrap.dedent(source))
        # Hypothesis's plugin would import its whole package anew in every run.
        return pytester.runpytest_inprocess("-v", "-rs", "--strict-markers", "-p", "no:hypothesispytest", *args)

    return run


def outcomes(result):
    reports = result.reprec.getreports("pytest_runtest_logreport")
    return {report.head_line: report.outcome for report in reports if report.when == "call" or not report.passed}


def init_call(arch, **options):
    return {"arch": arch, "enable_fallback": False, **options}


@pytest.mark.parametrize("source", ["def test_x(qd_arch): pass", "@pytest.mark.qd\ndef test_x(): pass"])
def test_one_body_runs_on_each_arch(run, calls, source):
    result = run(source)
    assert outcomes(result) == {"test_x[cpu]": "passed", "test_x[cuda]": "passed", "test_x[amdgpu]": "skipped"}
    assert calls == [init_call(qd.cpu), "reset", init_call(qd.Arch.cuda), "reset"]
    result.stdout.fnmatch_lines(["SKIPPED*amdgpu is unavailable: no driver"])


def test_other_tests_are_untouched(run, calls, monkeypatch):
    monkeypatch.setenv("QD_ARCH", "cuda")
    result = run("def test_x(): assert os.environ['QD_ARCH'] == 'cuda'", "--arch=cpu")
    assert outcomes(result) == {"test_x": "passed"}
    assert calls == []


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["--arch=cuda"], ["cuda"]),
        (["--arch=x64"], ["cpu"]),
        (["--arch=cuda,cpu"], ["cpu", "cuda"]),
        (["--arch=cpu", "--arch=cuda", "--arch=x64"], ["cpu", "cuda"]),
    ],
)
def test_option_selects(run, calls, args, expected):
    assert outcomes(run("def test_x(qd_arch): pass", *args)) == {f"test_x[{name}]": "passed" for name in expected}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("amdgpu", "amdgpu is unavailable: no driver"),
        ("cpu,cdua", "unknown arch 'cdua'; choose from cpu, cuda, amdgpu"),
        ("metal", "tests do not run on metal"),
    ],
)
def test_option_rejects_an_arch_that_cannot_run(run, calls, name, message):
    result = run("def test_x(qd_arch): pass", f"--arch={name}")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("include=['cuda']", ["cuda"]),
        ("include='x64'", ["cpu"]),
        ("include=[qd.cpu, qd.Arch.metal]", ["cpu"]),
        ("exclude=[qd.cpu]", ["cuda", "amdgpu"]),
        ("include=[qd.gpu], exclude=['amdgpu']", ["cuda"]),
        ("include=[]", ["none"]),
    ],
)
def test_marker_chooses_arches(run, calls, arguments, expected):
    result = run(f"@pytest.mark.qd({arguments})\ndef test_x(): pass")
    assert list(outcomes(result)) == [f"test_x[{name}]" for name in expected]
    assert result.ret == pytest.ExitCode.OK


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("include=['cdua']", "unknown arch 'cdua'"), ("'cpu'", "choose arches with"), ("arch=qd.cpu", "choose arches")],
)
def test_bad_marker_is_an_error(run, calls, arguments, message):
    result = run(f"@pytest.mark.qd({arguments})\ndef test_x(): pass")
    result.assert_outcomes(errors=1)
    assert f"pytest.mark.qd: {message}" in result.stdout.str()


def test_markers_combine(run, calls):
    source = """
        pytestmark = pytest.mark.qd(exclude=["cuda"], debug=True, random_seed=1)

        @pytest.mark.qd(exclude=["amdgpu"], random_seed=2, fast_math=True)
        class TestGroup:
            @pytest.mark.qd(fast_math=False)
            def test_x(self): pass
    """
    assert outcomes(run(source)) == {"TestGroup.test_x[cpu]": "passed"}
    assert calls == [init_call(qd.cpu, debug=True, random_seed=2, fast_math=False), "reset"]


def test_marker_on_one_parameter(run, calls):
    source = """
        @pytest.mark.parametrize("n", [pytest.param(1, marks=pytest.mark.qd(exclude=["cuda"], debug=True))])
        def test_x(qd_arch, n): pass
    """
    run(source).assert_outcomes(passed=1, skipped=2)
    assert calls == [init_call(qd.cpu, debug=True), "reset"]


def test_requests_that_cannot_be_parametrised_fail(run, calls):
    source = """
        import unittest

        @pytest.mark.qd
        class TestCase(unittest.TestCase):
            def test_x(self): pass

        def test_y(request): request.getfixturevalue("qd_arch")
    """
    result = run(source)
    assert set(outcomes(result).values()) == {"failed"}
    result.stdout.fnmatch_lines(["*must mark a whole test*", "*qd_arch must be an argument*"])


def test_runtime_outlives_fixtures_and_is_reset_after_a_failure(run, calls):
    source = """
        @pytest.fixture(autouse=True)
        def field():
            qd.init(fixture="set up")
            yield
            qd.init(fixture="torn down")

        @pytest.mark.qd(include=["cpu"])
        def test_x(): assert False
    """
    run(source).assert_outcomes(failed=1)
    assert calls == [init_call(qd.cpu), {"fixture": "set up"}, {"fixture": "torn down"}, "reset"]


def test_environment_cannot_change_the_arch(run, monkeypatch):
    monkeypatch.setenv("QD_ARCH", "cuda")
    source = """
        def test_x(qd_arch):
            assert "QD_ARCH" not in os.environ
            assert qd.cfg.arch == qd_arch == qd.cpu
    """
    assert outcomes(run(source, "--arch=cpu")) == {"test_x[cpu]": "passed"}
    assert os.environ["QD_ARCH"] == "cuda"


def test_ids_and_summary_say_what_is_simulated(run, calls, monkeypatch):
    monkeypatch.setattr(qd.Arch, "unavailable_reason", lambda arch: None)
    monkeypatch.setattr(qd.Arch, "device_name", lambda arch: "Simulated X" if arch == qd.Arch.cuda else "Some GPU")
    result = run("def test_x(qd_arch): assert qd_arch != qd.Arch.cuda")
    assert outcomes(result) == {"test_x[cpu]": "passed", "test_x[cuda-sim]": "failed", "test_x[amdgpu]": "passed"}
    summary = ["cpu: 1 passed on * host", "cuda: 1 failed on Simulated X (simulated, not hardware)"]
    result.stdout.fnmatch_lines([*summary, "amdgpu: 1 passed on Some GPU"], consecutive=True)


def test_summary_counts_each_outcome_of_per_arch_tests(run, calls):
    source = """
        @pytest.fixture
        def broken(): raise ValueError

        def test_plain(): pass
        def test_passes(qd_arch): pass
        def test_errs(qd_arch, broken): pass

        @pytest.mark.xfail
        def test_known(qd_arch): assert False
    """
    summary = ["cuda: 1 passed, 1 xfailed, 1 error on Some GPU", "amdgpu: 3 skipped on no device"]
    run(source).stdout.fnmatch_lines(summary, consecutive=True)


def test_summary_under_xdist_includes_crashes(pytester):
    pytester.makepyfile("import os\ndef test_x(qd_arch): pass\ndef test_y(qd_arch): os._exit(1)")
    result = pytester.runpytest_subprocess("-n1", "--arch=cpu")
    result.stdout.fnmatch_lines(["cpu: 1 failed, 1 passed on * host"])


def test_marker_expression_selects_per_arch_tests(run, calls):
    source = "def test_x(qd_arch): pass\ndef test_y(): pass"
    assert outcomes(run(source, "-m", "qd", "--arch=cuda")) == {"test_x[cuda]": "passed"}


@pytest.mark.parametrize(
    ("source", "args", "expected"),
    [
        ("def test_x(): pass", [], []),
        ("def test_x(qd_arch): pass", ["--arch=cpu"], [qd.cpu]),
        ("@pytest.mark.qd(include=['cuda'])\ndef test_x(): pass", [], [qd.Arch.cuda]),
    ],
)
def test_only_the_arches_in_use_are_probed(run, calls, monkeypatch, source, args, expected):
    probed = []
    monkeypatch.setattr(qd.Arch, "unavailable_reason", lambda arch: probed.append(arch))
    result = run(source, *args)
    assert probed == expected
    assert ("tests on each arch" in result.stdout.str()) == bool(expected)
