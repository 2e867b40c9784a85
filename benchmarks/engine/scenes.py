"""Genesis programs, as its users write them. Each builds a scene and returns a step and a view of its state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import genesis as gs
import numpy as np
import torch


class Simulation(NamedTuple):
    step: Callable[[int], Any]  # takes the number of the step
    observe: Callable[[], Any]  # gives a tensor
    steps: int  # how many a trajectory has


def _scene(dt: float = 0.01, substeps: int = 1, requires_grad: bool = False, **options: Any) -> Any:
    stepping = gs.options.SimOptions(dt=dt, substeps=substeps, requires_grad=requires_grad)
    return gs.Scene(sim_options=stepping, show_viewer=False, **options)


def _per_environment(values: Any, environments: int, spread: float) -> np.ndarray:
    """Make each environment differ, so that they take different branches."""
    noise = np.random.default_rng(0).uniform(-spread, spread, (max(environments, 1), len(values)))
    return np.asarray(values) + (noise if environments else noise[0])


def shapes(environments: int) -> Simulation:
    """Boxes, a ball and a cylinder fall on the ground and on each other."""
    scene = _scene()
    scene.add_entity(gs.morphs.Plane())
    morphs = [
        gs.morphs.Box(size=(0.4, 0.4, 0.2), pos=(0, 0, 0.12)),
        gs.morphs.Box(size=(0.2, 0.2, 0.2), pos=(0.03, 0.02, 0.4), euler=(5, 10, 30)),
        gs.morphs.Sphere(radius=0.1, pos=(0.8, 0, 0.3)),
        gs.morphs.Cylinder(radius=0.1, height=0.3, pos=(-0.8, 0, 0.3), euler=(80, 0, 0)),
    ]
    bodies = [scene.add_entity(morph) for morph in morphs]
    scene.build(n_envs=environments)
    for body in bodies:
        body.set_dofs_velocity(_per_environment([0] * 6, environments, 0.2))
    return Simulation(lambda _: scene.step(), scene.rigid_solver.get_links_pos, 100)


def pile(environments: int) -> Simulation:
    """Six bodies tumble into a heap. Their poses are random, so no two environments have the same contacts."""
    scene = _scene()
    scene.add_entity(gs.morphs.Plane())
    kinds = [lambda: gs.morphs.Box(size=(0.2, 0.15, 0.1)), lambda: gs.morphs.Cylinder(radius=0.07, height=0.2)]
    bodies = [scene.add_entity(kinds[number % 2]()) for number in range(6)]
    scene.build(n_envs=environments)
    rng, batch = np.random.default_rng(0), (environments,) if environments else ()
    for number, body in enumerate(bodies):
        turn = rng.normal(size=(*batch, 4))
        body.set_pos(rng.uniform(-0.1, 0.1, (*batch, 3)) * [1, 1, 0] + [0, 0, 0.15 + 0.27 * number])
        body.set_quat(turn / np.linalg.norm(turn, axis=-1, keepdims=True))
    return Simulation(lambda _: scene.step(), scene.rigid_solver.get_links_pos, 40)


def _franka(scene: Any) -> Any:
    scene.add_entity(gs.morphs.Plane())
    return scene.add_entity(gs.morphs.MJCF(file="xml/franka_emika_panda/panda.xml"))


def _reach(robot: Any, position: np.ndarray) -> Any:
    downwards = np.broadcast_to([0.0, 1, 0, 0], (*position.shape[:-1], 4)).copy()
    return robot.inverse_kinematics(link=robot.get_link("hand"), pos=position, quat=downwards)


def arm(environments: int) -> Simulation:
    """A Franka arm follows a circle under position control, with inverse kinematics at every tenth step."""
    scene = _scene()
    robot = _franka(scene)
    scene.build(n_envs=environments)
    centre = _per_environment([0.45, 0, 0.4], environments, 0.05)
    robot.set_qpos(_per_environment([0, -0.3, 0, -2, 0, 1.7, 0.8, 0.02, 0.02], environments, 0.01))

    def step(number: int) -> None:
        if number % 10 == 0:
            angle = number * 0.03
            robot.control_dofs_position(_reach(robot, centre + 0.1 * np.array([np.cos(angle), np.sin(angle), 0])))
        scene.step()

    return Simulation(step, robot.get_links_pos, 100)


def grasp(environments: int) -> Simulation:
    """A Franka arm closes its fingers on a cube and lifts it."""
    scene = _scene()
    robot = _franka(scene)
    scene.add_entity(gs.morphs.Box(size=(0.04, 0.04, 0.04), pos=(0.65, 0, 0.02)))
    scene.build(n_envs=environments)
    joints, fingers = np.arange(7), np.arange(7, 9)
    robot.set_dofs_kp(np.array([100.0, 100.0]), fingers)
    robot.set_dofs_kv(np.array([10.0, 10.0]), fingers)
    robot.set_qpos(_per_environment([-1.01, 1.56, 1.37, -1.69, -1.58, 1.78, 1.46, 0.04, 0.04], environments, 0))
    low, high = (_reach(robot, _per_environment([0.65, 0, z], environments, 0.002)) for z in (0.135, 0.3))
    robot.control_dofs_position(low[..., joints], joints)
    robot.control_dofs_position(_per_environment([0, 0], environments, 0), fingers)

    def step(number: int) -> None:
        if number == 50:
            robot.control_dofs_position(high[..., joints], joints)
        scene.step()

    return Simulation(step, scene.rigid_solver.get_links_pos, 100)


def quadruped(environments: int) -> Simulation:
    """A Go2 robot drops onto its feet and does squats."""
    scene = _scene()
    scene.add_entity(gs.morphs.Plane())
    robot = scene.add_entity(gs.morphs.URDF(file="urdf/go2/urdf/go2.urdf", pos=(0, 0, 0.36)))
    scene.build(n_envs=environments)
    names = [f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]
    motors = [robot.get_joint(name).dofs_idx_local[0] for name in names]
    stance = _per_environment([0, 0.8, -1.5] * 4, environments, 0.05)
    robot.set_dofs_kp(np.full(12, 40.0), motors)
    robot.set_dofs_kv(np.full(12, 1.0), motors)
    robot.set_dofs_position(stance, motors)

    def step(number: int) -> None:
        robot.control_dofs_position(stance + np.sin(number * 0.1) * np.array([0, 0.1, -0.2] * 4), motors)
        scene.step()

    return Simulation(step, robot.get_links_pos, 100)


def _mpm(material: Any, environments: int) -> Simulation:
    bounds = gs.options.MPMOptions(lower_bound=(-0.3, -0.3, -0.1), upper_bound=(0.3, 0.3, 0.5), grid_density=32)
    scene = _scene(4e-3, 10, mpm_options=bounds)
    scene.add_entity(gs.morphs.Plane())
    block = scene.add_entity(gs.morphs.Box(size=(0.15, 0.15, 0.15), pos=(0, 0, 0.11)), material)
    scene.build(n_envs=environments)
    return Simulation(lambda _: scene.step(), block.get_particles_pos, 50)


def mpm_elastic(environments: int) -> Simulation:
    """A block of jelly bounces."""
    return _mpm(gs.materials.MPM.Elastic(E=5e4, sampler="regular"), environments)


def mpm_sand(environments: int) -> Simulation:
    """A block of sand collapses."""
    return _mpm(gs.materials.MPM.Sand(E=5e4, sampler="regular"), environments)


def sph(environments: int) -> Simulation:
    """A block of water falls into a tank."""
    tank = gs.options.SPHOptions(lower_bound=(-0.2, -0.2, 0), upper_bound=(0.2, 0.2, 0.5), particle_size=0.02)
    scene = _scene(4e-3, 10, sph_options=tank)
    scene.add_entity(gs.morphs.Plane())
    water = scene.add_entity(
        gs.morphs.Box(size=(0.2, 0.2, 0.2), pos=(0, 0, 0.13)), gs.materials.SPH.Liquid(sampler="regular")
    )
    scene.build(n_envs=environments)
    return Simulation(lambda _: scene.step(), water.get_particles_pos, 30)


def pbd(environments: int) -> Simulation:
    """A cloth hangs from one corner."""
    scene = _scene(4e-3, 10, pbd_options=gs.options.PBDOptions(particle_size=0.03))
    scene.add_entity(gs.morphs.Plane())
    cloth = scene.add_entity(
        gs.morphs.Mesh(file="meshes/cloth.obj", scale=0.6, pos=(0, 0, 0.5)), gs.materials.PBD.Cloth()
    )
    scene.build(n_envs=environments)
    cloth.fix_particles(cloth.find_closest_particle((-1, -1, 0.5)))
    return Simulation(lambda _: scene.step(), cloth.get_particles_pos, 30)


def fem(environments: int) -> Simulation:
    """A soft ball lands."""
    scene = _scene(2e-3, 20)
    scene.add_entity(gs.morphs.Plane())
    material = gs.materials.FEM.Elastic(E=2e4, nu=0.3, model="stable_neohookean")
    ball = scene.add_entity(gs.morphs.Sphere(radius=0.1, pos=(0, 0, 0.12)), material)
    scene.build(n_envs=environments)
    return Simulation(lambda _: scene.step(), lambda: ball.get_state().pos, 60)


def _gradient(scene: Any, start: list[float], push: Callable[[Any], Any], loss: Callable[[], Any]) -> Simulation:
    """Observe the gradient of a loss after eight steps, as a unit vector and the logarithm of its length."""

    def observe() -> Any:
        scene.reset()
        push(parameters := torch.tensor(start, dtype=gs.tc_float, requires_grad=True))
        for _ in range(8):
            scene.step()
        loss().backward()
        length = parameters.grad.norm(keepdim=True, dim=0)
        return torch.cat([parameters.grad / length, length.log()])

    return Simulation(lambda _: None, observe, 2)


def mpm_gradient(_: int) -> Simulation:
    """An elastic block is thrown, spun and squeezed, and hits the floor."""
    bounds = gs.options.MPMOptions(lower_bound=(0, 0, 0), upper_bound=(0.6, 0.6, 0.6), grid_density=32)
    scene = _scene(2e-3, 10, True, mpm_options=bounds)
    material = gs.materials.MPM.Elastic(rho=500, sampler="regular")
    block = scene.add_entity(gs.morphs.Box(pos=(0.3, 0.3, 0.15), size=(0.1, 0.1, 0.1)), material)
    scene.build()
    offsets = block.get_particles_pos().detach().reshape(-1, 3)
    offsets = offsets - offsets.mean(0)
    squeeze, goal = offsets * offsets.new_tensor([3, 1, 2]), offsets.new_tensor([0.4, 0.3, 0.2])
    return _gradient(
        scene,
        [0.5, -0.2, -1.5, 2.0, -1.0, 3.0],
        lambda push: block.set_velocity(push[:3] + push[3:] * offsets[:, [1, 2, 0]] - squeeze),
        lambda: ((block.get_state().pos - goal) ** 2 * (1 + 5 * offsets)).sum(),
    )


def rigid_gradient(_: int) -> Simulation:
    """A spinning box slides along a slab."""
    scene = _scene(0.01, 1, True)
    scene.add_entity(gs.morphs.Box(pos=(0, 0, -0.1), size=(2, 2, 0.2), fixed=True))
    box = scene.add_entity(gs.morphs.Box(pos=(0, 0, 0.11), size=(0.2, 0.2, 0.2), euler=(3, 5, 10)))
    scene.build()

    def loss() -> Any:
        state = scene.rigid_solver.get_state()
        return ((state.links_pos - 0.3) ** 2).sum() + (state.links_quat[..., 1:] ** 2).sum()

    return _gradient(scene, [1.0, -0.5, -0.3, 0.2, 0.4, 2.0], box.set_dofs_velocity, loss)


_ALL = shapes, pile, arm, grasp, quadruped, mpm_elastic, mpm_sand, sph, pbd, fem, mpm_gradient, rigid_gradient
SCENES = {scene.__name__: scene for scene in _ALL}
