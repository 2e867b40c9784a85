"""`qd.algorithms` against NumPy."""

import numpy as np
import pytest

import quadrants as qd
from quadrants import algorithms

pytestmark = pytest.mark.qd

Array = qd.types.ndarray()
GUARD = 77  # stands wherever nothing may be written


@pytest.fixture
def lengths(qd_arch):
    """Around a block, a tile and a chunk, and enough for the CPU's threads to share."""
    return [0, 1, 2, 255, 257, 3840, 3841, 4097, *([16384, 16385, 100_003] if qd_arch == qd.cpu else [9000])]


def numbers(dtype, n, seed=0):
    rng = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.floating):
        return rng.integers(-50, 50, n).astype(dtype) / 4  # Their sums are exact.
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, n, dtype, endpoint=True)


def scratch_of(slots, dtype=np.uint32):
    return np.full(slots, np.iinfo(dtype).max, dtype)


def identity_of(name, dtype):
    low, high = (-np.inf, np.inf) if np.issubdtype(dtype, np.floating) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array([{"add": 0, "min": high, "max": low}[name]], dtype)


def rarely(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("add", np.float32), ("add", np.int64), ("max", np.int32), rarely("min", np.float64), rarely("min", np.uint32)],
)
def test_reductions_and_scans(name, dtype, lengths):
    reduce, scan = getattr(algorithms, f"reduce_{name}"), getattr(algorithms, f"exclusive_scan_{name}")

    @qd.kernel
    def both(arr: Array, total: Array, out: Array, scratch: Array, n: qd.i32):
        reduce(arr, total, scratch, n, arr.dtype, 3)
        scan(arr, out, scratch, n, dtype=arr.dtype, log256_max_n=3)

    ufunc = {"add": np.add, "min": np.minimum, "max": np.maximum}[name]
    for n in lengths:
        arr, total, out = numbers(dtype, n + 5, n), np.full(1, GUARD, dtype), np.full(n + 5, GUARD, dtype)
        both(arr, total, out, scratch_of(algorithms.exclusive_scan_scratch_slots(n), f"u{arr.itemsize}"), n)
        expected = ufunc.accumulate(np.concatenate([identity_of(name, dtype), arr[:n]]), dtype=dtype)
        np.testing.assert_array_equal(out, [*expected[:-1], *[GUARD] * 5])
        assert total[0] == expected[-1]


def test_long_scan_in_place_is_accurate(qd_arch):
    n = 3_000_000 if qd_arch == qd.cpu else 70 * 3840  # On a GPU, more tiles than a subgroup looks back at in one go.
    values = np.random.default_rng(1).random(n, np.float32)
    arr, scratch = qd.field(qd.f32, n), qd.field(qd.u32, algorithms.exclusive_scan_scratch_slots(n))
    arr.from_numpy(values)

    @qd.kernel
    def scan():
        algorithms.exclusive_scan_add(arr, arr, scratch, n, qd.f32, 3)

    scan()
    np.testing.assert_allclose(arr.to_numpy()[1:], np.cumsum(values, dtype=np.float64)[:-1], rtol=2e-5)


@qd.kernel
def select(arr: Array, flags: Array, out: Array, count: Array, scratch: Array, n: qd.i32):
    algorithms.select(arr, flags, out, count, scratch, n, 3)


def test_select(lengths):
    for n in lengths:
        for share in (0, 0.3, 1):
            arr, flags = numbers(np.float32, n + 3), (np.random.default_rng(n).random(n + 3) < share).astype(np.int32)
            expected = arr[:n][flags[:n] != 0]
            out, count = np.full(len(expected) + 2, GUARD, np.float32), np.full(1, GUARD, np.int32)
            select(arr, flags * 5, out, count, scratch_of(algorithms.select_scratch_slots(n)), n)
            np.testing.assert_array_equal(out, [*expected, GUARD, GUARD])
            assert count[0] == len(expected)


def test_select_structs_into_a_field():
    n, pair = 700, qd.types.struct(id=qd.i64, at=qd.math.vec2)
    arr, out, flags = pair.field(n), pair.field(n), qd.field(qd.u1, n)
    count, scratch = qd.field(qd.i32, 1), qd.field(qd.u32, algorithms.select_scratch_slots(n))
    ids, at = numbers(np.int64, n), numbers(np.float32, 2 * n).reshape(n, 2)
    arr.from_numpy({"id": ids, "at": at})
    flags.from_numpy(ids > 0)

    @qd.kernel
    def keep():
        algorithms.select(arr, flags, out, count, scratch, n, 2)

    keep()
    np.testing.assert_array_equal(out.id.to_numpy()[: count[0]], ids[ids > 0])
    np.testing.assert_array_equal(out.at.to_numpy()[: count[0]], at[ids > 0])


def test_reduce_by_key(lengths):
    @qd.kernel
    def sum_runs(keys: Array, values: Array, unique: Array, sums: Array, count: Array, scratch: Array, n: qd.i32):
        algorithms.reduce_by_key_add(keys, values, unique, sums, count, scratch, n, qd.f32, 3)

    for n in lengths:
        for change in (0.0002, 0.3):
            keys = (np.cumsum(np.random.default_rng(n).random(n) < change) % 3).astype(np.float32)
            keys[n // 2 : n // 2 + 2] = np.nan
            values, heads = numbers(np.float32, n), np.flatnonzero(np.diff(keys, prepend=-1) != 0)
            unique, sums = np.full((2, len(heads) + 1), GUARD, np.float32)
            count = np.full(1, GUARD, np.int32)
            sum_runs(keys, values, unique, sums, count, scratch_of(algorithms.reduce_by_key_scratch_slots(n)), n)
            assert count[0] == len(heads)
            np.testing.assert_array_equal(unique, [*keys[heads], GUARD])
            np.testing.assert_array_equal(sums, [*np.add.reduceat(values, heads), GUARD])


@qd.kernel
def sort_pairs(
    keys: Array, spare_keys: Array, values: Array, spare: Array, scratch: Array, n: Array, bits: qd.template()
):
    algorithms.sort(keys, spare_keys, values, spare, scratch, n, keys.dtype, True, bits, 3)


def sorted_order(keys, n, bits):
    order = np.arange(len(keys), dtype=np.int32)
    scratch = scratch_of(algorithms.sort_scratch_slots(n, 3))
    sort_pairs(keys, keys.copy(), order, order.copy(), scratch, np.array(n, np.int32), bits)
    return order


@pytest.mark.parametrize("dtype", [np.float32, np.int64, rarely(np.float64)])
def test_sort_is_stable(dtype, lengths):
    pool = numbers(f"i{np.dtype(dtype).itemsize}", 300).view(dtype)
    if np.issubdtype(dtype, np.floating):
        pool[:8] = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, np.finfo(dtype).smallest_subnormal, -1]
    else:
        pool[:4] = [0, -1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    for n in (0, 1, 257, 2049, 3072, 3073, lengths[-1]):
        given = np.random.default_rng(n).choice(pool, n + 2)
        keys, expected = given.copy(), [*np.argsort(given[:n], kind="stable"), n, n + 1]
        np.testing.assert_array_equal(sorted_order(keys, n, 8 * keys.itemsize), expected)
        assert keys.tobytes() == given[expected].tobytes()


@pytest.mark.qd(include=qd.cpu)
@pytest.mark.parametrize("bits", [64, 48])
def test_sort_of_keys_that_vary_in_few_bits(bits):
    """The CPU leaves out passes for these, or tries a short cut that it may have to give up."""
    for n in (1000, 40_000):
        random = numbers(np.int64, n)
        for given in (random, random * 0, random & 0xFF, random & 0xFFFF_0000_0FF0, random & 0x4000_0000_FFFF):
            expected = np.argsort(given if bits == 64 else given & (2**bits - 1), kind="stable")
            np.testing.assert_array_equal(sorted_order(given.copy(), n, bits), expected)


def test_sort_of_keys_alone_by_their_low_bits():
    @qd.kernel
    def sort_keys(keys: qd.Tensor, spare: qd.Tensor, scratch: qd.Tensor, n: qd.Tensor):
        algorithms.sort(
            keys, spare, keys, spare, scratch, n, key_dtype=qd.u64, has_values=False, end_bit=16, log256_max_n=4
        )

    given = numbers(np.uint64, 5000)
    keys, spare, n = qd.tensor(qd.u64, (5000,)), qd.tensor(qd.u64, (5000,)), qd.tensor(qd.i32, ())
    keys.from_numpy(given)
    n[None] = 5000
    sort_keys(keys, spare, qd.tensor(qd.u32, (algorithms.sort_scratch_slots(5000),)), n)
    np.testing.assert_array_equal(keys.to_numpy(), given[np.argsort(given & 0xFFFF, kind="stable")])


def test_algorithms_run_in_each_round_of_a_graph_loop():
    @qd.kernel(graph=True)
    def scramble(keys: Array, spare: Array, scratch: Array, n: Array, rounds: Array):
        while qd.graph.do_while(rounds):
            algorithms.exclusive_scan_add(keys, keys, scratch, n[()], qd.u32, 2)
            algorithms.sort(keys, spare, None, None, scratch, n, qd.u32, False, 16, 2)
            for _ in range(1):
                n[()] -= 500
                rounds[()] -= 1

    expected = numbers(np.uint32, 5000)
    keys, scratch = expected.copy(), scratch_of(algorithms.sort_scratch_slots(5000))
    scramble(keys, keys.copy(), scratch, np.array(5000, np.int32), np.array(3, np.int32))
    for n in (5000, 4500, 4000):
        sums = expected[:n].cumsum(dtype=np.uint32) - expected[:n]
        expected[:n] = sums[np.argsort(sums & 0xFFFF, kind="stable")]
    np.testing.assert_array_equal(keys, expected)


@pytest.mark.qd(assertions=False)
def test_wrong_sizes_and_shared_buffers_fail_clearly():
    def attempt(message, **changes):
        arr, flags, out = np.ones(9, np.float32), np.ones(9, np.int32), np.zeros(9, np.float32)
        given = {
            "arr": arr,
            "flags": flags,
            "out": out,
            "count": np.zeros(1, np.int32),
            "scratch": scratch_of(3),
            "n": 9,
        }
        with pytest.raises(qd.QuadrantsAssertionError, match=message):
            select(**given | changes)

    attempt("'arr' of qd.algorithms.select needs 10 elements, but has 9", n=10)
    attempt("must be a count that fits i32, not -1", n=-1)
    attempt("'scratch' of qd.algorithms.select needs 3 elements, but has 2", scratch=scratch_of(2))
    attempt("index 4 is out of bounds for axis 0 of 'out'|index [5-8] is out", out=np.zeros(4, np.float32))
    same = np.arange(9, dtype=np.float32)
    attempt("'arr' and 'out' of qd.algorithms.select must be different arrays", arr=same, out=same)
    np.testing.assert_array_equal(same, np.arange(9))
    flags = np.ones(9, np.int32)
    attempt("'flags' and 'num_out' of qd.algorithms.select must be different arrays", flags=flags, count=flags)


@pytest.mark.parametrize(
    ("first", "second"), [(0, 1), (1, 2), (2, 4), rarely(0, 2), rarely(0, 3), rarely(1, 3), rarely(2, 3)]
)
def test_no_two_arrays_of_a_sort_may_be_the_same(first, second):
    roles = ["keys", "tmp_keys", "values", "tmp_values", "scratch"]
    arrays = [numbers(np.uint32, algorithms.sort_scratch_slots(4), seed) for seed in range(5)]
    arrays[second] = arrays[first]
    with pytest.raises(qd.QuadrantsAssertionError, match=f"'{roles[first]}' and '{roles[second]}' of .* different"):
        sort_pairs(*arrays, np.array(4, np.int32), 16)


@pytest.mark.qd(include=qd.cpu)
def test_only_reductions_have_gradients():
    arr, out = qd.field(qd.f32, 5, needs_grad=True), qd.field(qd.f32, 5, needs_grad=True)
    scratch = qd.field(qd.u32, 3)

    @qd.kernel
    def apply(algorithm: qd.template()):
        algorithm(arr, out, scratch, 4, qd.f32, 1)

    out.grad[0] = 2
    apply.grad(algorithms.reduce_add)
    np.testing.assert_array_equal(arr.grad.to_numpy(), [2, 2, 2, 2, 0])
    with pytest.raises(qd.QuadrantsCompilationError, match="has no gradient"):
        apply.grad(algorithms.exclusive_scan_add)


@pytest.mark.qd(include=qd.cpu)
def test_misuse_is_refused_while_compiling():
    @qd.kernel
    def scan(arr: Array, scratch: Array, dtype: qd.template(), depth: qd.template()):
        algorithms.exclusive_scan_add(arr, arr, scratch, 1, dtype, depth)

    @qd.kernel
    def nested(arr: Array):
        for _ in range(2):
            algorithms.reduce_add(arr, arr, arr, 1, qd.f32, 1)

    for message, arguments in {
        "'arr' .* must hold f32, not f64": (np.zeros(1), scratch_of(3), qd.f32, 1),
        "'scratch' .* must hold u64, not u32": (np.zeros(1), scratch_of(3), qd.f64, 1),
        "must have rank 1, not 2": (np.zeros((1, 1)), scratch_of(3), qd.f64, 1),
        "64-bit numbers, not on i16": (np.zeros(1, np.int16), scratch_of(3), qd.i16, 1),
        "from 1 to 4, not 5": (np.zeros(1), scratch_of(3), qd.f64, 5),
    }.items():
        with pytest.raises(qd.QuadrantsCompilationError, match=message):
            scan(*arguments)
    with pytest.raises(qd.QuadrantsSyntaxError, match="inside a run-time branch or loop"):
        nested(np.zeros(1, np.float32))
    with pytest.raises(qd.QuadrantsCompilationError, match="multiple of 16, from 16 to 32, not 24"):
        sorted_order(np.zeros(1, np.int32), 1, 24)
