"""Records, rows of neighbours, narrowed integers, overlapping tails and streaming stores give the plain results."""

import ctypes
import mmap

import numpy as np
import pytest

import quadrants as qd

Array = qd.types.ndarray()
LENGTHS = (1, 7, 16, 33, 130)

pytestmark = pytest.mark.usefixtures("cpu_variant")


def integers(*shape, low=-50, high=50, dtype=np.int32):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


def test_members_of_mixed_types_move_together():
    n = 77
    items = qd.Struct.field({"x": qd.math.vec3, "id": qd.i32, "w": qd.f32, "big": qd.f64, "on": qd.u8}, shape=n)
    x, order = integers(n, 3, dtype=np.float32), np.random.default_rng(0).permutation(n).astype(np.int32)
    i = np.arange(n, dtype=np.int32)
    items.from_numpy({"x": x, "id": i, "w": i.astype(np.float32), "big": i / 4, "on": (i % 3).astype(np.uint8)})

    @qd.kernel
    def update(order: Array):
        for i in items:
            items[i].w += items[i].x.z
            items[i].id += int(items[i].w)
            items[i].x.z = items[i].id + items[i].w
        for i in order:
            item = items[order[i]]
            if item.on:
                item.x += item.w
                item.id += i
                item.big *= 2
                items[order[i]] = item

    update(order)
    w = i + x[:, 2]
    x[:, 2] = i + 2 * w
    on, found = i % 3 != 0, items.to_numpy()
    np.testing.assert_array_equal(found["x"], x + (on * w)[:, None])
    np.testing.assert_array_equal(found["id"], i + w + on * np.argsort(order))
    np.testing.assert_array_equal([found["w"], found["big"], found["on"]], [w, i / 4 * (1 + on), i % 3])


def test_neighbours_of_a_computed_index():
    @qd.kernel
    def spread(at: Array, a: Array, gathered: Array, scattered: Array, pairs: Array):
        for p in at:
            k, total = at[p], 0
            for d in qd.static((1, -1, 0, 2, 3)):
                for row in qd.static(range(2)):
                    total += (d + 7 * row + 2) * a[row, k + d]
                    scattered[row, k + d] += p + d
            gathered[p] = total
            pairs[2 * p + 1] = pairs[2 * p] + k
            pairs[2 * p] = pairs[2 * p + 1] - p

    a = integers(2, 40)
    for n in LENGTHS:
        at, p, pairs = integers(n, low=1, high=37), np.arange(n), integers(2 * n)
        gathered, scattered, expected = np.zeros(n, np.int32), np.zeros_like(a), np.zeros(40, np.int32)
        odd = pairs[::2] + at
        spread(at, a, gathered, scattered, pairs)
        for d in range(-1, 4):
            np.add.at(expected, at + d, p + d)
        np.testing.assert_array_equal(scattered, [expected] * 2)
        assert (gathered == sum((d + 7 * row + 2) * a[row, at + d] for d in range(-1, 4) for row in range(2))).all()
        np.testing.assert_array_equal([pairs[::2], pairs[1::2]], [odd - p, odd])
    for at[50], index in ((0, -1), (37, 40)):
        with pytest.raises(IndexError, match=f"index {index} is out of bounds"):
            spread(at, a, gathered, scattered, pairs)


@pytest.mark.parametrize("source", ["before", "between", "the row"])
def test_a_row_of_neighbours_keeps_the_order_of_failures(source):
    @qd.kernel
    def gather(at: Array, other: Array, a: Array, b: Array, out: Array):
        for i in at:
            p, q = at[i], 0
            if qd.static(source == "before"):
                q = other[i]
            first = a[p]
            if qd.static(source != "before"):
                q = other[i] if qd.static(source == "between") else first
            middle = b[2 * q]
            out[i] = first + middle + a[p + 1]

    at, a, b = integers(33, low=0, high=9), integers(10, low=0, high=5), integers(10)
    other, out = a[at], np.zeros(33, np.int32)
    gather(at, other, a, b, out)
    np.testing.assert_array_equal(out, a[at] + b[2 * other] + a[at + 1])
    at[5], other[5], a[9] = 9, 40, 40
    with pytest.raises(IndexError, match="index 80 is out of bounds for axis 0 of 'b'"):
        gather(at, other, a, b, out)


def test_arithmetic_on_bytes():
    @qd.kernel
    def mix(a: Array, b: Array, out: Array):
        for i in a:
            x, y = int(a[i]), int(b[i])
            out[0, i] = (77 * x + 150 * (y + 128) + 29 * x) >> 8
            out[1, i] = min(abs(3 * y - x), 300) + (x if y > x - 200 else -y)
            out[2, i] = (x * y) // 7 + (x * x) // 9 + x * x * y
            out[3, i] = max(x * x, y) + ((y * 100) >> 3) + ((y - x) & 0xFFF0) + (x * x < y * y)
            out[4, i] = int(qd.cast(x * x + 500, qd.i16)) + int(qd.cast(y - x, qd.u16)) + (x >> y)

    a, b = (grid.ravel() for grid in np.meshgrid(np.arange(256), np.arange(-128, 128)))
    out = np.zeros((5, len(a)), np.int32)
    mix(a.astype(np.uint8), b.astype(np.int8), out)
    expected = [
        (106 * a + 150 * (b + 128)) >> 8,
        np.minimum(abs(3 * b - a), 300) + np.where(b > a - 200, a, -b),
        a * b // 7 + a * a // 9 + a * a * b,
        np.maximum(a * a, b) + (b * 100 >> 3) + ((b - a) & 0xFFF0) + (a * a < b * b),
        (a * a + 500).astype(np.int16).astype(int) + (b - a).astype(np.uint16) + (a >> b),
    ]
    np.testing.assert_array_equal(out, expected)


def test_bytes_beside_unreadable_pages():
    @qd.kernel
    def smooth(a: Array, out: Array):
        for i in a:
            if i % 5 != 1:
                out[i] = int(a[max(i - 1, 0)]) + int(a[i]) + int(a[min(i + 1, a.shape[0] - 1)])

    page = mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    pages[:] = integers(3 * page, low=0, high=256)
    for guard in (0, 2 * page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + guard), ctypes.c_size_t(page), 0) == 0
    for n in LENGTHS:
        for a in (pages[page : page + n], pages[2 * page - n : 2 * page]):
            out = np.zeros(n, np.int32)
            smooth(a, out)
            padded = np.pad(a.astype(int), 1, "edge")
            np.testing.assert_array_equal(out, (padded[:-2] + a + padded[2:]) * (np.arange(n) % 5 != 1))


def test_no_iteration_that_reads_its_output_runs_twice():
    @qd.kernel
    def increment(a: Array, out: Array):
        for i in a:
            out[i] = a[i] + 1

    for n in (*LENGTHS, 5003):
        for start in (1, 4):
            a, out = integers(n + 9), np.zeros(n + 9, np.int32)
            expected = np.pad(a[start : start + n] + 1, (start, 9 - start))
            increment(a[start : start + n], out[start : start + n])
            np.testing.assert_array_equal(out, expected)
            increment(out[start : start + n], out[start : start + n])
            np.testing.assert_array_equal(out, expected + np.pad(np.ones(n), (start, 9 - start)))


def test_outputs_larger_than_the_cache():
    @qd.kernel
    def fill(first: Array, second: Array):
        for i, j in first:
            first[i, j] = i - j
            second[i, j] = i + j

    first, second = np.zeros((1801, 1803), np.int64), np.zeros((1801, 1802), np.int64)
    fill(first[:, 1:-1], second[:, 1:])
    i, j = np.ogrid[:1801, :1801]
    assert (first[:, 1:-1] == i - j).all() and (second[:, 1:] == i + j).all()
    assert not first[:, [0, -1]].any() and not second[:, 0].any()


def test_lists_with_bounds_from_memory():
    @qd.kernel
    def lists(starts: Array, a: Array, doubled: Array, out: Array):
        qd.loop_config(serialize=True)
        for row in range(out.shape[0]):
            total, high = 3, -1000
            for k in range(starts[row], starts[row + 1]):
                total += a[k]
                high = max(high, a[k])
                doubled[k] = 2 * a[k]
            out[row, 0], out[row, 1] = total, high

    starts = np.cumsum([0, 0, *LENGTHS, 8, 3, 20_000]).astype(np.int32)
    a = integers(starts[-1])
    doubled, out = np.zeros_like(a), np.zeros((len(starts) - 1, 2), np.int32)
    lists(starts, a, doubled, out)
    rows = np.split(a, starts[1:-1])
    np.testing.assert_array_equal(out, [[3 + row.sum(), row.max(initial=-1000)] for row in rows])
    np.testing.assert_array_equal(doubled, 2 * a)
    with pytest.raises(IndexError, match=f"index {len(a) - 1} is out of bounds"):
        lists(starts, a[:-1], doubled, out)


def test_neighbouring_loops_see_what_they_would_apart(monkeypatch, capfd):
    monkeypatch.setenv("QD_DUMP", "fuse_loops")
    qd.init(arch=qd.cpu, offline_cache=False)
    n = 5000
    a, b, c = (qd.field(qd.i32, shape=n) for _ in range(3))

    @qd.kernel
    def steps(k: qd.i32) -> qd.i32:
        total = 0
        for i in a:
            a[i] = i
        for i in a:
            b[i] = a[i] + k * k
        for i in a:
            a[i] += b[i]
            total += b[i]
        for i in a:  # needs the whole total
            c[i] = total - a[i]
        for i in a:  # needs other iterations' results
            b[i] = c[n - 1 - i]
        for i in a:  # overwrites what other iterations read
            c[i] = 0
        return total

    i = np.arange(n)
    assert steps(3) == (i + 9).sum()
    assert capfd.readouterr().err.count("parallel") == 4
    np.testing.assert_array_equal([a.to_numpy(), b.to_numpy()[::-1]], [2 * i + 9, (i + 9).sum() - 2 * i - 9])
    assert not c.to_numpy().any()


@pytest.mark.parametrize("n", [3, 9, 30])
def test_short_periodic_rows(n):
    a, out = qd.field(qd.i32, shape=(n, n)), qd.field(qd.i32, shape=(n, n))

    @qd.kernel
    def shift():
        for i, j in a:
            out[i, j] = a[i % n, (j + 2) % n] + 2 * a[(i - 1) % n, (j + n - 1) % n] + a[i, j % n] + j % 4

    values = integers(n, n)
    a.from_numpy(values)
    shift()
    expected = np.roll(values, -2, 1) + 2 * np.roll(values, (1, 1), (0, 1)) + values + np.arange(n) % 4
    np.testing.assert_array_equal(out.to_numpy(), expected)


@pytest.mark.parametrize(
    "low, high, fails", [(0.0, 8.9, False), (-0.9, 8.0, False), (-1.0, 8.0, True), (0.0, 9.0, True)]
)
def test_indices_from_clamped_floats(low, high, fails):
    table = qd.field(qd.i32, shape=10)
    table.from_numpy(np.arange(10, dtype=np.int32))

    @qd.kernel
    def look_up(x: Array, out: Array):
        for i in x:
            k = int(qd.math.clamp(x[i], low, high))
            out[i] = table[k] + table[k + 1] + table[int(min(max(x[i], low), high))]

    x, out = np.float32([np.nan, -np.inf, np.inf, *np.linspace(-3, 12, 40)]), np.zeros(43, np.int32)
    if fails:
        with pytest.raises(IndexError):
            look_up(x, out)
    else:
        look_up(x, out)
        np.testing.assert_array_equal(out, 3 * np.nan_to_num(np.clip(x, low, high)).astype(int) + 1)


@pytest.mark.parametrize("n", [61, 256])
def test_regular_scatters_beside_an_owned_slice(n):
    a, top = qd.Vector.field(2, qd.i32, (3, n)), qd.field(qd.i32, n)

    @qd.kernel
    def spread(t: int, rounds: int):
        for i in range(n):
            own = a[t + 1, i]
            a[t + 1, i] = 0
            if i > 0:
                a[t, i - 1] += own
            for j in range(rounds):
                if (i + j) % 3 != 0:
                    a[t, j] += own
                    a[t, i] -= j
                    qd.atomic_max(top[j], own.x)

    values, rounds = integers(3, n, 2), 7
    a.from_numpy(values)
    spread(1, rounds)
    taken, expected = np.add.outer(np.arange(n), np.arange(rounds)) % 3 != 0, values.copy()
    expected[1, :-1] += values[2, 1:]
    expected[1, :rounds] += taken.T @ values[2]
    expected[1] -= (taken @ np.arange(rounds))[:, None]
    expected[2] = 0
    np.testing.assert_array_equal(a.to_numpy(), expected)
    np.testing.assert_array_equal(top.to_numpy()[:rounds], (taken * values[2, :, :1]).max(0))


@pytest.mark.parametrize("clears", [False, True])
def test_private_copies_take_only_the_scatters(clears):
    qd.init(arch=qd.cpu, cpu_max_num_threads=4)
    n, rounds = 20_000, 200
    a = qd.field(qd.i32, (2, n))

    @qd.kernel
    def spread(t: int):
        for i in range(n):
            own = a[t + 1, i]
            if qd.static(clears):
                a[t + 1, i] = 0
            for j in range(rounds):
                a[t, (7 * i + j) % n] += own

    values = integers(2, n)
    moved = np.zeros(n, np.int32)
    moved[7 * np.arange(n) % n] = values[1]
    expected = [values[0] + sum(np.roll(moved, j) for j in range(rounds)), values[1] * (not clears)]
    for _ in range(8):  # One thread may take all of a launch's chunks.
        a.from_numpy(values)
        spread(0)
        np.testing.assert_array_equal(a.to_numpy(), expected)
