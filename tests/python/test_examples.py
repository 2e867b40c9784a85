"""Runs each example as a user would, at a tiny size, and checks its picture and its physics."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

Image = pytest.importorskip("PIL.Image")
ImageSequence = pytest.importorskip("PIL.ImageSequence")
pytest.importorskip("tqdm")

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def launch(folder: Path, name: str, options: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(EXAMPLES / f"{name}.py"), *options.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def run(folder: Path, name: str, options: str) -> str:
    """Returns what the example printed."""
    process = launch(folder, name, options)
    assert process.returncode == 0, process.stderr
    assert "100%" in process.stderr, "no progress bar"
    return process.stdout


def read_frames(path: Path) -> np.ndarray:
    """Returns RGB values indexed [frame, row, column, channel]."""
    with Image.open(path) as picture:
        return np.array([np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(picture)], dtype=int)


def centroid(mask: np.ndarray) -> np.ndarray:
    """Returns (x, y) as fractions of the picture, with y pointing up."""
    assert mask.any()
    row, column = (np.argwhere(mask).mean(axis=0) + 0.5) / mask.shape
    return np.array([column, 1 - row])


def reported(output: str, label: str) -> list[float]:
    (line,) = (line for line in output.splitlines() if line.startswith(label))
    return [float(number) for number in re.findall(r"-?\d+\.\d+", line)]


def test_mpm_water_spreads_while_jelly_and_snow_fall(tmp_path: Path) -> None:
    run(tmp_path, "mpm", "--grid 32 --size 96 --frames 30")
    frames = read_frames(tmp_path / "output/mpm.gif")
    assert frames.shape == (30, 96, 192, 3)
    red, _, blue = np.moveaxis(frames, -1, 0)
    water, jelly, snow = blue > red + 100, red > blue + 60, frames.min(axis=-1) > 190

    assert centroid(water[-1])[0] > centroid(water[0])[0] + 0.1
    for material in (water, jelly, snow):
        assert centroid(material[-1])[1] < centroid(material[0])[1] - 0.1
    for material in (water, jelly):
        assert material[-1].sum() == pytest.approx(material[0].sum(), rel=0.2)

    # The jelly touches nothing at first, so its second difference in height is gravity's.
    heights = [centroid(jelly[frame])[1] for frame in (0, 4, 8)]
    assert np.diff(heights, 2)[0] / (4 * 0.024) ** 2 == pytest.approx(-9.8, rel=0.1)


def test_nbody_galaxies_approach_and_conserve_energy(tmp_path: Path) -> None:
    output = run(tmp_path, "nbody", "--bodies 200 --size 96 --frames 25")
    start, end = reported(output, "Energy")
    assert start < 0
    assert end == pytest.approx(start, rel=2e-3)

    frames = read_frames(tmp_path / "output/nbody.gif")
    assert frames.shape == (25, 96, 96, 3)
    warmth = frames[..., 0] - frames[..., 2]
    first, last = (np.linalg.norm(centroid(warmth[k] > 30) - centroid(warmth[k] < -30)) for k in (0, -1))
    assert last < 0.75 * first


def test_stable_fluid_carries_dye_inwards_and_removes_divergence(tmp_path: Path) -> None:
    output = run(tmp_path, "stable_fluid", "--size 64 --frames 20")
    before, after = reported(output, "Divergence")
    assert after < 0.25 * before

    dyed = read_frames(tmp_path / "output/stable_fluid.gif").max(axis=-1) > 100
    assert dyed.shape == (20, 64, 64)
    assert dyed[-1].sum() > 5 * dyed[0].sum() > 0
    assert not dyed[0, 20:44, 20:44].any()
    assert dyed[-1, 20:44, 20:44].any()


def test_path_tracer_shows_each_material(tmp_path: Path) -> None:
    run(tmp_path, "path_tracer", "--size 72 --samples 64 --output pictures/spheres.png")
    (picture,) = read_frames(tmp_path / "pictures/spheres.png")
    assert picture.shape == (72, 128, 3)

    def patch(row: int, column: int) -> np.ndarray:
        return picture[row - 2 : row + 3, column - 2 : column + 3].mean(axis=(0, 1))

    sky, matte, gold, glass = patch(3, 64), patch(28, 28), patch(40, 104), patch(41, 64)
    assert sky[2] > sky[0] + 10
    assert matte[0] > 2 * matte[1:].max()
    assert gold[0] > gold[1] > gold[2]
    # A glass ball turns the scene upside down, so its lower half shows the sky.
    assert glass == pytest.approx(sky, abs=25)
    assert glass[2] > glass[0] + 10
    light_tile, dark_tile = patch(69, 54), patch(69, 74)
    assert abs(light_tile - dark_tile).min() > 50


def test_soft_body_throw_reaches_its_target(tmp_path: Path) -> None:
    start, end = reported(run(tmp_path, "soft_body_throw", "--rounds 16"), "Loss")
    assert end < 0.02 * start
    (picture,) = read_frames(tmp_path / "output/soft_body_throw.png")
    body = (picture[:, :360] == [8, 81, 156]).all(axis=-1)
    assert centroid(body) == pytest.approx([0.75, 0.22], abs=0.08)


@pytest.mark.parametrize("options", ["--output picture.jpg", "--frames 0", "--grid 4"])
def test_bad_options_are_refused(tmp_path: Path, options: str) -> None:
    process = launch(tmp_path, "mpm", options)
    assert process.returncode == 2
    assert options.split()[0] in process.stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_conjugate_gradients_find_the_known_answer(tmp_path: Path, qd_arch) -> None:
    process = launch(tmp_path, "conjugate_gradient", f"--size 12 --arch {qd_arch.name.replace('x64', 'cpu')}")
    assert process.returncode == 0, process.stderr
    assert 10 < int(re.findall(r"rounds: (\d+)", process.stdout)[0]) < 12 * 12
    assert reported(process.stdout, "largest error")[0] < 1e-8


def test_fp8_network_is_nearly_as_accurate_as_f32(tmp_path: Path) -> None:
    process = launch(tmp_path, "fp8_network", "--points 1000")
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("scaled_gemm") == 2
    assert reported(process.stdout, "accuracy in FP8")[0] > reported(process.stdout, "accuracy in f32")[0] - 0.03 > 0.9


def test_julia_set_has_the_points_that_numpy_finds(tmp_path: Path) -> None:
    run(tmp_path, "julia", "--size 80 --frames 1 --output julia.png")
    (picture,) = read_frames(tmp_path / "julia.png")
    axis = (np.arange(80) - 39.5) * 0.04
    z, rounds = axis - 1j * axis[:, None], np.zeros((80, 80))
    for _ in range(200):
        rounds += (inside := abs(z) < 16)
        z = np.where(inside, z * z + 0.7885 * np.exp(2.95j), z)
    assert picture[rounds < 5][:, 0].max() < 20 and picture[(rounds > 50) & (rounds < 100)][:, 0].mean() > 200


def test_ising_model_has_onsagers_magnetisation(tmp_path: Path) -> None:
    (found,) = reported(run(tmp_path, "ising", "--size 128 --frames 8 --cold 2 --hot 2"), "Magnetisation")
    assert found == pytest.approx((1 - np.sinh(1) ** -4) ** (1 / 8), abs=0.02)


def test_coral_grows_from_the_middle(tmp_path: Path) -> None:
    run(tmp_path, "reaction_diffusion", "--size 64 --frames 12")
    coral = read_frames(tmp_path / "output/reaction_diffusion.gif")[..., 0] > 128
    assert coral[-1].sum() > 3 * coral[0].sum() > 0
    assert centroid(coral[-1]) == pytest.approx([0.5, 0.5], abs=0.05)


def test_dask_sweep_matches_one_process(tmp_path: Path) -> None:
    pytest.importorskip("distributed")
    for workers in 0, 2:
        process = launch(tmp_path, "dask_sweep", f"--size 96 --periods 40 --workers {workers} --output {workers}.png")
        assert process.returncode == 0, process.stderr
    (alone,), (shared,) = read_frames(tmp_path / "0.png"), read_frames(tmp_path / "2.png")
    np.testing.assert_array_equal(shared, alone)
    speeds = (alone[..., 0] < 255).sum(axis=0)
    # A weak drive gives one speed, which may straddle two rows, and at a force of 1.2 the pendulum is chaotic.
    assert speeds[0] <= 2 and speeds[35] > 15


def test_mpi_ripples_match_one_process(tmp_path: Path) -> None:
    launcher = Path(sys.executable).with_name("mpiexec.gforker")  # It only forks, so it needs no network.
    if not launcher.exists():
        pytest.skip("the package mpich is not installed")
    environment = os.environ | {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}
    sums = []
    for ranks in "1", "3":
        command = [
            launcher,
            "-n",
            ranks,
            sys.executable,
            EXAMPLES / "mpi_ripples.py",
            "--size=64",
            f"--output={ranks}.png",
        ]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        sums += reported(done.stdout, "Sum of squares")
    (alone,), (shared,) = read_frames(tmp_path / "1.png"), read_frames(tmp_path / "3.png")
    np.testing.assert_array_equal(shared, alone)
    assert sums[0] == sums[1] > 0
    assert alone[:, 45:].std(axis=(0, 1)).min() > 3, "the waves must reach the last rank"
    assert abs(alone - alone[::-1]).max() <= 1
