"""Host arrays that are staged to a GPU and back, and the host's access to containers there."""

import itertools

import numpy as np
import pytest

import quadrants as qd

pytestmark = pytest.mark.qd(include=qd.gpu)

Array = qd.types.ndarray()


@qd.kernel
def affine(source: Array, target: Array):
    for I in qd.grouped(source):
        target[I] = 2 * source[I] + 1


def unaligned(values):
    copy = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def in_records(values):
    records = np.zeros(values.shape, [("tag", np.uint8), ("value", values.dtype)])
    records["tag"], records["value"] = 9, values
    return records["value"]


STORES = {"aligned": np.copy, "unaligned": unaligned, "records": in_records}
VIEWS = {
    "whole": lambda a: a,
    "strided": lambda a: a[1::2, ::3],
    "reversed": lambda a: a[::-1, ::-1],
    "reversed rows": lambda a: a[::-1],
    "reversed with gaps": lambda a: a[::-2, 5:1:-1],
    "transposed": lambda a: a.T,
    "window": lambda a: a[1:-1, 2:-1],
    "one row": lambda a: a[3:4],
    "one column": lambda a: a[:, 3:4],
    "empty": lambda a: a[2:2],
}


def numbered():
    return np.arange(6 * 9, dtype=np.int32).reshape(6, 9)


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_views_go_over_and_back_and_their_gaps_are_untouched(store):
    for name, view in VIEWS.items():
        source, target, expected = store(numbered()), store(-numbered()), -numbered()
        view(expected)[...] = 2 * view(source) + 1
        affine(view(source), view(target))
        np.testing.assert_array_equal(target, expected, name)
        np.testing.assert_array_equal(source, numbered(), name)
        assert store is not in_records or (target.base["tag"] == 9).all()


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_one_view_passed_twice_is_one_array(store):
    @qd.kernel
    def chain(first: Array, second: Array):
        for I in qd.grouped(first):
            first[I] += 1
            second[I] = 2 * second[I]
            first[I] += 3

    for name, view in VIEWS.items():
        a, expected = store(numbered()), numbered()
        view(expected)[...] = 2 * (view(expected) + 1) + 3
        chain(view(a), view(a))
        np.testing.assert_array_equal(a, expected, name)


def test_elements_that_the_kernel_skips_keep_their_values():
    @qd.kernel
    def mark(a: Array):
        a[1, 1] = -1

    for view in VIEWS["whole"], VIEWS["strided"]:
        a, expected = numbered(), numbered()
        view(expected)[1, 1] = -1
        mark(view(a))
        np.testing.assert_array_equal(a, expected)


def test_broadcast_and_read_only_sources():
    frozen = np.frombuffer(numbered().tobytes(), np.int32).reshape(6, 9)
    sliding = np.lib.stride_tricks.sliding_window_view(np.arange(14, dtype=np.int32), 9)
    for part in frozen, sliding, frozen[0], frozen[:, 2:3], frozen[4, 4], unaligned(frozen[0])[::-1]:
        target = np.zeros((6, 9), np.int32)
        affine(np.broadcast_to(part, (6, 9)), target)
        np.testing.assert_array_equal(target, np.broadcast_to(2 * part + 1, (6, 9)))


@qd.kernel
def corner(a: Array) -> qd.i32:
    return a[a.shape[0] - 1, a.shape[1] - 1]


def test_broadcast_is_not_expanded():
    assert corner(np.broadcast_to(np.int32(7), (2**30, 2**30))) == 7


def test_writes_through_a_broadcast_meet_in_one_element():
    @qd.kernel
    def count(a: Array):
        for i, j in a:
            a[i, j] += 1

    cells = np.zeros(6, np.int32)
    count(np.lib.stride_tricks.as_strided(cells, (50, 3), (0, 8)))
    assert cells.tolist() == [50, 0, 50, 0, 50, 0]


def test_overlapping_arrays_overlap_on_the_device():
    def chain(a, b):
        for i in range(12):
            b[i] = a[i] + b[i] + 1

    @qd.kernel
    def chain_on_device(a: Array, b: Array):
        qd.loop_config(serialize=True)
        for i in range(12):
            b[i] = a[i] + b[i] + 1

    slices = [np.s_[4:16], np.s_[5:17], np.s_[15:3:-1], np.s_[1:37:3]]
    for store, first, second in itertools.product([np.copy, unaligned], slices, slices):
        expected = np.arange(40, dtype=np.int32)
        actual = store(expected)
        chain(expected[first], expected[second])
        chain_on_device(actual[first], actual[second])
        np.testing.assert_array_equal(actual, expected, str((first, second)))


@qd.kernel
def write_then_read(written: Array, read: Array) -> qd.i64:
    written[3] = 1
    return read[1]


def test_overlapping_arrays_of_different_widths():
    words = np.zeros(4, np.int32)
    assert write_then_read(words.view(np.uint8)[1:], words) == 1
    assert words.tolist() == [0, 1, 0, 0]


def test_overlap_at_an_unaligned_distance_is_refused():
    memory = np.zeros(33, np.uint8)
    with pytest.raises(ValueError, match="unaligned distance"):
        write_then_read(memory[:-1].view(np.int32), memory[1:].view(np.int32))
    assert not memory.any()


def test_columns_of_one_table_are_all_written():
    @qd.kernel
    def swap(a: Array, b: Array):
        for i in a:
            a[i], b[i] = b[i], a[i]

    table = numbered()
    swap(table[:, 1], table[::-1, 2])
    expected = numbered()
    expected[:, [1, 2]] = numbered()[::-1, [2, 1]]
    np.testing.assert_array_equal(table, expected)


def test_host_and_device_arrays_in_one_call():
    on_device, back = qd.ndarray(qd.i32, (9, 6)), np.zeros((6, 9), np.int32)
    affine(numbered().T, on_device)
    affine(on_device, back.T)
    np.testing.assert_array_equal(back, 4 * numbered() + 3)


def test_only_what_the_kernel_uses_is_copied(sim):
    @qd.kernel
    def measure(read: Array, written: Array, only_shape: Array):
        written[0] = read[0] + only_shape.shape[0]

    arrays = np.int32([1]), np.int32([0]), np.zeros(5, np.int32)
    measure(*arrays)
    sim.clear_calls()
    measure(*arrays)
    assert [sum(direction in call for call in sim.calls()) for direction in ("HtoD", "DtoH")] == [2, 1]
    assert arrays[1][0] == 6


def test_sparse_view_takes_only_the_room_of_its_elements(sim):
    sim.configure(memory_bytes=2**20)
    column = np.zeros((2000, 1000), np.int32)[:, 7]
    affine(column, column)
    assert (column == 1).all()


SHAPE = (3, 40, 11)  # Over 4 KiB for each component, so that one copy does not fetch an SOA element.
MATRIX = qd.types.matrix(2, 3, qd.i32)
CONTAINERS = {
    "ndarray": lambda: qd.ndarray(MATRIX, SHAPE),
    "AOS": lambda: qd.field(MATRIX, SHAPE),
    "AOS kij": lambda: qd.field(MATRIX, SHAPE, order="kij"),
    "SOA": lambda: qd.field(MATRIX, SHAPE, layout=qd.Layout.SOA),
    "SOA jki": lambda: qd.field(MATRIX, SHAPE, order="jki", layout=qd.Layout.SOA),
}
each_container = pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)


def elements():
    return np.arange(np.prod(SHAPE) * 6, dtype=np.int32).reshape(*SHAPE, 2, 3)


@each_container
def test_host_and_kernels_agree_on_every_element(make):
    a, expected = make(), elements()

    @qd.kernel
    def to_host(source: qd.template() if isinstance(a, qd.Field) else Array, out: qd.types.ndarray(element_dim=2)):
        for I in qd.grouped(source):
            out[I] = source[I]

    a.from_numpy(np.asfortranarray(expected))
    a[2, 39, 10] = expected[2, 39, 10] = [[-1, -2, -3], [-4, -5, -6]]
    a[1, 7, 3][1, 0] = expected[1, 7, 3, 1, 0] = -7
    a[0, 1, 2] += 100
    expected[0, 1, 2] += 100
    seen = np.zeros_like(expected)
    to_host(a, seen)
    np.testing.assert_array_equal(seen, expected)
    np.testing.assert_array_equal(a.to_numpy(), expected, strict=True)
    np.testing.assert_array_equal(a[1, 7, 3].to_numpy(), expected[1, 7, 3])
    assert a[2, 5, 9][0, 2] == expected[2, 5, 9, 0, 2]


@each_container
def test_element_is_a_live_view(make):
    a = make()
    element = a[1, 2, 3]
    a.from_numpy(elements())
    np.testing.assert_array_equal(element.to_numpy(), elements()[1, 2, 3])
    element[0, 1] = -1
    element[1, :] = [-2, -3, -4]
    expected = elements()
    expected[1, 2, 3, 0, 1], expected[1, 2, 3, 1] = -1, [-2, -3, -4]
    np.testing.assert_array_equal(a.to_numpy(), expected)


@each_container
def test_fill(make):
    a = make()
    for value in 7, [[1, 0, 3], [4, 5, 0]], 0:
        a.fill(value)
        np.testing.assert_array_equal(a.to_numpy(), np.broadcast_to(value, (*SHAPE, 2, 3)))


def test_fill_keeps_every_bit():
    for dtype, value in [(qd.f32, -0.0), (qd.f64, 0.7), (qd.f32, np.nan), (qd.u64, 2**64 - 1), (qd.u1, True)]:
        a = qd.ndarray(dtype, 5)
        a.fill(value)
        assert a.to_numpy().tobytes() == np.full(5, value, dtype.numpy).tobytes()


def test_copy_from_goes_through_every_layout():
    previous = qd.ndarray(MATRIX, SHAPE)
    previous.from_numpy(elements())
    for name, make in reversed(CONTAINERS.items()):
        a = make()
        a.copy_from(previous)
        previous.fill(0)
        np.testing.assert_array_equal(a.to_numpy(), elements(), name)
        previous = a


def test_fill_and_copy_from_stay_on_the_device(sim):
    a, b = qd.field(qd.i32, 100), qd.ndarray(qd.f64, 100)
    qd.sync()
    sim.clear_calls()
    a.fill(3)
    b.copy_from(a)
    assert not [call for call in sim.calls() if "HtoD" in call or "DtoH" in call or "Synchronize" in call]
    assert b.to_numpy().tolist() == [3.0] * 100


def test_no_host_view_of_device_memory():
    a = qd.ndarray(qd.i32, 3)
    with pytest.raises(ValueError, match="needs a copy"):
        a.to_numpy(copy=False)
    a.to_numpy(copy=None)[0] = 1
    assert a[0] == 0
