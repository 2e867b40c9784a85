"""An unknown name or option suggests the nearest."""

import dataclasses

import pytest

import quadrants as qd

pytestmark = pytest.mark.qd(include=["cpu"])
GRAVITY = 9.8
Particle = qd.types.struct(position=qd.f32, mass=qd.f32)


@dataclasses.dataclass
class State:
    velocity: qd.f32


@qd.data_oriented
class Solver:
    stiffness = 2.0


@qd.func
def scaled(value, factor):
    return value * factor


@qd.kernel
def mistaken(wanted: qd.template(), state: State, solver: qd.template()):
    height = 1.0
    if qd.static(wanted == "height"):
        print(heigth)  # noqa: F821
    elif qd.static(wanted == "GRAVITY"):
        print(gravity)  # noqa: F821
    elif qd.static(wanted == "sqrt"):
        print(qd.sqrtt(height))
    elif qd.static(wanted == "normalize"):
        print(qd.math.normalise(height))
    elif qd.static(wanted == "normalized"):
        print(qd.Vector([height, 2.0]).normalised())
    elif qd.static(wanted == "position"):
        print(Particle(1, 2).postion)
    elif qd.static(wanted == "velocity"):
        print(state.velocty)
    elif qd.static(wanted == "stiffness"):
        print(solver.stifness)
    elif qd.static(wanted == "factor"):
        print(scaled(height, factr=2))
    else:
        qd.loop_config(serialise=True)


@pytest.mark.parametrize(
    "wanted", "height GRAVITY sqrt normalize normalized position velocity stiffness factor serialize".split()
)
def test_inside_a_kernel(wanted):
    with pytest.raises(qd.QuadrantsCompilationError, match=rf"did you mean {wanted}\?$") as caught:
        mistaken(wanted, State(1.0), Solver())
    assert str(caught.value).count("did you mean") == 1


ON_THE_HOST = {
    "ndarray": lambda: qd.ndaray,
    "profiler": lambda: qd.profilr,
    "imwrite": lambda: qd.tools.im_write,
    "vector": lambda: qd.types.Vector,
    "default_fp": lambda: qd.init(defaultfp=qd.f64),
    "random_seed": lambda: qd.init(randomseed=1),
    "trap": lambda: qd.init(assert_mode="trapp"),
    "warn": lambda: qd.set_logging_level("warning"),
    "fastcache": lambda: qd.kernel(fast_cache=True),
    "needs_grad": lambda: qd.field(qd.f32, 3, need_grad=True),
    "mass": lambda: Particle(mas=1),
    "solver": lambda: mistaken("", State(1.0), solvr=Solver()),
}


@pytest.mark.parametrize("wanted", ON_THE_HOST)
def test_on_the_host(wanted):
    with pytest.raises(Exception, match=rf"did you mean {wanted}\?"):
        ON_THE_HOST[wanted]()


def test_an_arch_in_the_environment(monkeypatch):
    monkeypatch.setenv("QD_ARCH", "cdua")
    with pytest.raises(ValueError, match=r"did you mean cuda\?"):
        qd.init()


def test_nothing_is_suggested_for_a_far_name():
    with pytest.raises(AttributeError, match="does not exist$"):
        qd.zebra_crossing  # noqa: B018
