"""Looking at containers: repr, NumPy, matplotlib and qd.tools."""

import io

import numpy as np
import pytest
from PIL import Image, ImageSequence

import quadrants as qd

VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


def filled(container, values):
    container.from_numpy(values)
    return container


def test_repr_describes_and_shows_host_elements(qd_arch):
    field = filled(qd.field(qd.i32, 3, name="count", offset=-1), np.array([4, 5, 6]))
    ending = ": [4, 5, 6]>" if qd_arch is qd.cpu else ", on a GPU>"
    assert repr(field) == "<ScalarField 'count' of i32, shape (3,), offset (-1,)" + ending
    assert "VectorNdarray of f64[2], shape (5,), with a gradient" in repr(qd.Vector.ndarray(2, qd.f64, 5, True))
    assert "layout (1, 0)" in repr(qd.tensor(qd.f32, (2, 3), layout=(1, 0)))
    structs = qd.Struct.field({"shape": qd.u8, "has_grad": qd.math.vec3}, shape=2)
    assert "StructField of {shape: u8, has_grad: f32[3]}, shape (2,)" in repr(structs)
    assert len(repr(qd.Matrix.field(3, 3, qd.f32, (40, 40, 40)))) + len(repr(qd.field(qd.f32, (999, 999)))) < 500
    assert repr(qd.field(qd.f32)) == "<ScalarField of f32, unplaced>"
    array = qd.ndarray(qd.bf16, 2)
    assert "size 1" in repr(array[1:])
    qd.reset()
    assert repr(array) == "<ScalarNdarray of bf16, shape (2,), freed>"


@pytest.mark.parametrize(
    "make",
    [
        lambda: qd.field(qd.f32, (3, 4), order="ji"),
        lambda: qd.ndarray(qd.f32, (3, 4)),
        lambda: qd.Vector.field(4, qd.f32, 3, layout=qd.Layout.SOA),
        lambda: qd.Vector.tensor(4, qd.f32, 3),
    ],
)
def test_numpy_takes_any_container(qd_arch, make):
    container = filled(make(), VALUES)
    np.testing.assert_array_equal(np.asarray(container), VALUES, strict=True)
    np.testing.assert_array_equal(np.asarray(container, np.int64), VALUES.astype(np.int64), strict=True)
    assert np.mean(container) == 5.5
    copy, shared = np.array(container), np.asarray(container)
    container.fill(1)
    assert (copy.sum(), shared.sum()) == (66, 12 if qd_arch is qd.cpu else 66)


def test_numpy_takes_a_view_but_no_struct_field(qd_arch):
    assert np.asarray(filled(qd.ndarray(qd.i32, 5), np.arange(5))[1:3]).tolist() == [1, 2]
    with pytest.raises(TypeError, match="members"):
        np.asarray(qd.Struct.field({"a": qd.f32}, shape=2))


@pytest.mark.qd(include=["cpu"])
def test_a_kernel_cannot_compile_in_the_elements():
    field = qd.field(qd.f32, 2)

    @qd.kernel
    def mean() -> qd.f32:
        return qd.static(np.mean(field))

    with pytest.raises(qd.QuadrantsCompilationError, match="inside a kernel"):
        mean()


@pytest.mark.qd(exclude=["amdgpu"])
def test_matplotlib_draws_containers():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    grid, line = filled(qd.field(qd.f32, (3, 4)), VALUES), filled(qd.ndarray(qd.f32, 4), VALUES[1])
    np.testing.assert_array_equal(axes.imshow(grid).get_array(), VALUES)
    np.testing.assert_array_equal(axes.pcolormesh(grid).get_array(), VALUES)
    np.testing.assert_array_equal(axes.plot(line)[0].get_ydata(), VALUES[1])
    np.testing.assert_array_equal(axes.scatter(line, line).get_offsets()[:, 0], VALUES[1])
    assert axes.hist(line, bins=2)[0].tolist() == [2, 2]
    assert axes.contour(grid).zmax == 11
    axes.figure.savefig(io.BytesIO())


def test_x_goes_right_and_y_goes_up(qd_arch, tmp_path):
    pixels = qd.Vector.field(3, qd.f32, (3, 2))
    pixels[0, 0], pixels[2, 1] = [1, 0.5, -3], [0, np.inf, 0.2]
    qd.tools.imwrite(pixels, tmp_path / "é.png")
    with Image.open(tmp_path / "é.png") as image:
        assert (image.size, image.getpixel((0, 1)), image.getpixel((2, 0))) == ((3, 2), (255, 128, 0), (0, 255, 51))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_bytes_come_back(channels, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, channels), np.uint8)
    qd.tools.imwrite(pixels, tmp_path / "a.png")
    np.testing.assert_array_equal(qd.tools.imread(tmp_path / "a.png"), pixels, strict=True)
    assert qd.tools.imread(tmp_path / "a.png", 3).shape == (5, 7, 3)


def test_other_types_are_scaled(tmp_path):
    assert np.asarray(qd.tools.to_image(np.array([[0], [257 * 9], [65535]], np.uint16))).tolist() == [[0, 9, 255]]
    assert np.asarray(qd.tools.to_image(np.array([[False], [True]]))).tolist() == [[0, 255]]
    assert qd.tools.to_image(np.ones((1, 1, 2))).getpixel((0, 0)) == (255, 255, 0)
    Image.fromarray(np.array([[257 * 9]], np.uint16)).save(tmp_path / "deep.png")
    assert qd.tools.imread(tmp_path / "deep.png").tolist() == [[[9]]]


def test_resizing_takes_the_nearest_pixel():
    np.testing.assert_array_equal(qd.tools.imresize(VALUES, 6, 4), VALUES.repeat(2, axis=0), strict=True)
    assert qd.tools.imresize(VALUES, 1).tolist() == [[VALUES[1, 2]]]


@pytest.mark.parametrize(
    "pixels, words",
    [(np.zeros(3), "shape"), (np.zeros((2, 2, 5)), "shape"), (VALUES * np.nan, "NaN"), (np.full((1, 1), 256), "255")],
)
def test_what_is_no_picture_is_refused(pixels, words):
    with pytest.raises(ValueError, match=words):
        qd.tools.to_image(pixels)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_keeps_each_frame(suffix, tmp_path):
    def frames(pixels):
        for level in 0.0, 0.4, 1.0:
            pixels[...] = level
            yield pixels

    qd.tools.write_animation(frames(np.zeros((8, 6))), tmp_path / f"a.{suffix}", fps=10)
    with Image.open(tmp_path / f"a.{suffix}") as file:
        found = [
            (frame.convert("L").getpixel((3, 3)), frame.info["duration"]) for frame in ImageSequence.Iterator(file)
        ]
    np.testing.assert_allclose(found, [(0, 100), (102, 100), (255, 100)], atol=2)


def test_an_animation_refuses_mistakes_early(tmp_path):
    with pytest.raises(ValueError, match="gif"):
        qd.tools.Animation(tmp_path / "a.mp4")
    with pytest.raises(FileNotFoundError):
        qd.tools.Animation(tmp_path / "missing/a.gif")
    with pytest.raises(ValueError, match="size"), qd.tools.Animation(tmp_path / "a.gif") as animation:
        animation.add(np.zeros((2, 2)))
        animation.add(np.zeros((2, 3)))
    assert qd.tools.imread(tmp_path / "a.gif").shape[:2] == (2, 2)
