"""A pytest plugin that runs one test body on each arch.

A test asks for it with the `qd_arch` fixture or the `qd` marker, and gets a fresh runtime on every arch::

    @pytest.mark.qd(exclude=["amdgpu"], default_fp=qd.f64)
    def test_energy(): ...  # test_energy[cpu], test_energy[cuda]

Markers on a function, its class and its module combine: each `include` and `exclude` narrows the arches, and the
nearest marker wins for each `qd.init` option. An unavailable arch is skipped, unless `--arch` names it.
`--arch python` runs the tests of the CPU under `qd.python`, which is otherwise left out.
A simulated device shows in the id, as in `test_energy[cuda-sim]`, and in the summary.
"""

from __future__ import annotations

import platform
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pytest

import quadrants as qd

_USUAL = ("cpu", "cuda", "amdgpu")
_COVERED = (*_USUAL, "python")
_RUNTIME_FIXTURE = "_qd_runtime"
_OUTCOMES = ("failed", "passed", "skipped", "xfailed", "xpassed", "error")


@dataclass(frozen=True)
class _Device:
    unavailable_reason: str | None = None
    name: str = ""

    @property
    def is_simulated(self) -> bool:
        return self.name.startswith("Simulated")

    def __str__(self) -> str:
        if self.unavailable_reason:
            return "no device"
        return f"{self.name} (simulated, not hardware)" if self.is_simulated else self.name


_SELECTED = pytest.StashKey[list[str]]()
_DEVICES = pytest.StashKey[dict[str, _Device]]()


def _arch(name: str) -> qd.Arch:
    return qd.cpu if name == "cpu" else qd.Arch.__members__[name]


def _device(config: pytest.Config, name: str) -> _Device:
    """Probing may load a GPU driver, so it happens once, and only for an arch that some test or option asks for."""
    devices = config.stash.setdefault(_DEVICES, {})
    if name not in devices:
        if reason := _arch(name).unavailable_reason():
            devices[name] = _Device(unavailable_reason=reason)
        else:
            devices[name] = _Device(name=f"{platform.machine()} host" if name == "cpu" else _arch(name).device_name())
    return devices[name]


def _arch_of(item: pytest.Item) -> str | None:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get(_RUNTIME_FIXTURE) if callspec else None


def _name(arch: object) -> str:
    """The plugin's name for an arch that is given as a member or by any of its names."""
    if isinstance(arch, str) and (arch == "cpu" or arch in qd.Arch.__members__):
        arch = _arch(arch)
    if not isinstance(arch, qd.Arch):
        raise ValueError(f"unknown arch {arch!r}; choose from {', '.join(_COVERED)}")
    return "cpu" if arch == qd.cpu else arch.name


def _names(arches: object) -> set[str]:
    if isinstance(arches, (list, tuple, set, frozenset)):
        return set().union(*map(_names, arches))  # Recursive, because `qd.gpu` is itself a list.
    return {_name(arches)}


def _read_markers(markers: Iterable[pytest.Mark]) -> tuple[list[str], dict[str, Any]]:
    """The arches and the `qd.init` options of a test, from its markers, nearest first."""
    allowed = set(_COVERED)
    options: dict[str, Any] = {}
    try:
        for marker in markers:
            given = dict(marker.kwargs)
            if marker.args or "arch" in given or "enable_fallback" in given:
                raise ValueError("choose arches with include=[...] or exclude=[...]")
            included, excluded = _names(given.pop("include", _COVERED)), _names(given.pop("exclude", ()))
            for names in included, excluded:
                names |= {"python"} if "cpu" in names else set()
            allowed &= included - excluded
            options = given | options
    except ValueError as error:
        raise pytest.fail.Exception(f"pytest.mark.qd: {error}", pytrace=False) from None
    return [name for name in _COVERED if name in allowed], options


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("quadrants").addoption(
        "--arch",
        action="append",
        dest="qd_arches",
        metavar="NAMES",
        help=f"run per-arch tests only on these comma-separated arches ({', '.join(_COVERED)}), which must be usable",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "qd(include=[...], exclude=[...], **options): run on each Quadrants arch, after qd.init(**options)"
    )
    try:
        named = [_name(word.strip()) for value in config.getoption("qd_arches") or () for word in value.split(",")]
    except ValueError as error:
        raise pytest.UsageError(f"--arch: {error}") from None
    for name in named:
        if name not in _COVERED:
            raise pytest.UsageError(f"--arch: tests do not run on {name}; choose from {', '.join(_COVERED)}")
        if reason := _device(config, name).unavailable_reason:
            raise pytest.UsageError(f"--arch: {name} is unavailable: {reason}")
    config.stash[_SELECTED] = named or list(_USUAL)


def _parameter(config: pytest.Config, name: str) -> Any:
    simulated = name in config.stash[_SELECTED] and _device(config, name).is_simulated
    # The bare marker changes nothing, but lets `-m qd` find the tests that have only the fixture.
    return pytest.param(name, id=f"{name}-sim" if simulated else name, marks=pytest.mark.qd)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    markers = list(metafunc.definition.iter_markers("qd"))
    if markers or "qd_arch" in metafunc.fixturenames:
        names, _ = _read_markers(markers)
        selected = metafunc.config.stash[_SELECTED]
        no_arch = pytest.param(None, id="none", marks=pytest.mark.skip(reason="the qd markers leave no arch"))
        parameters = [_parameter(metafunc.config, name) for name in names if name in {*_USUAL, *selected}]
        metafunc.parametrize(_RUNTIME_FIXTURE, parameters or [no_arch], indirect=True)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    kept, deselected = [], []
    for item in items:
        name = _arch_of(item)
        if name and name not in config.stash[_SELECTED]:
            deselected.append(item)
            continue
        if name and (reason := _device(config, name).unavailable_reason):
            item.add_marker(pytest.mark.skip(reason=f"{name} is unavailable: {reason}"))
        kept.append(item)
    if deselected:
        config.hook.pytest_deselected(items=deselected)
        items[:] = kept


# An old-style wrapper, because the plugin loads into whichever pytest is installed beside Quadrants.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    outcome = yield
    if name := _arch_of(item):
        # Under xdist only reports reach the process that prints the summary, and they carry only plain data.
        outcome.get_result().qd_ran_on = (name, str(_device(item.config, name)))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    stats = terminalreporter.stats
    # By id, because the report of a crashed worker is made without the hook above.
    ran_on = {r.nodeid: tuple(r.qd_ran_on) for reports in stats.values() for r in reports if hasattr(r, "qd_ran_on")}
    counts: dict[tuple[str, str], Counter[str]] = {}
    for outcome in _OUTCOMES:
        for report in stats.get(outcome, ()):
            if report.nodeid in ran_on:
                counts.setdefault(ran_on[report.nodeid], Counter())[outcome] += 1
    if counts:
        terminalreporter.section("tests on each arch")
    for name, device in sorted(counts, key=lambda key: _COVERED.index(key[0])):
        tally = ", ".join(f"{count} {outcome}" for outcome, count in counts[name, device].items())
        terminalreporter.line(f"{name}: {tally} on {device}")


# Automatic, so that it serves tests with only a marker, and precedes the fixtures in which they allocate fields.
@pytest.fixture(autouse=True)
def _qd_runtime(request: pytest.FixtureRequest) -> Iterator[qd.Arch | None]:
    name = getattr(request, "param", None)
    if name is None:
        if request.node.get_closest_marker("qd"):
            pytest.fail("pytest.mark.qd must mark a whole test that pytest can parametrise", pytrace=False)
        yield None
        return
    # Read again, because the marks of a `pytest.param` were not visible during parametrisation.
    names, options = _read_markers(request.node.iter_markers("qd"))
    if name not in names:
        pytest.skip(f"a qd marker excludes {name}")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("QD_ARCH", raising=False)  # It would beat the argument, and the test's id would lie.
        try:
            qd.init(arch=_arch(name), enable_fallback=False, **options)
            yield _arch(name)
        finally:
            qd.reset()


@pytest.fixture
def qd_arch(_qd_runtime: qd.Arch | None) -> qd.Arch:
    """Run the test once on each arch, with Quadrants initialised. The value is the current arch."""
    if _qd_runtime is None:
        pytest.fail("qd_arch must be an argument of a test or of one of its fixtures", pytrace=False)
    return _qd_runtime
