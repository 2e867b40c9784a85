"""Collectives of subgroups, warps and blocks, against NumPy. Most loops end in a partial block and subgroup."""

import numpy as np
import pytest

import quadrants as qd
from quadrants.simt import block, subgroup, warp

pytestmark = pytest.mark.qd(include=qd.gpu)

Array = qd.types.ndarray()
UFUNCS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
BLOCK = 96  # one and a half subgroups on AMD
COUNTS = (2 * BLOCK, BLOCK + 1, BLOCK + 43, 3)


def groups_of(n, width, size=BLOCK):
    """The slice of each group of lanes."""
    for start in range(0, n, size):
        end = min(start + size, n)
        yield from (slice(first, min(first + width, end)) for first in range(start, end, width))


def identity_of(name, dtype):
    low, high = (-np.inf, np.inf) if np.issubdtype(dtype, np.floating) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array({"mul": 1, "min": high, "max": low, "and": -1}.get(name, 0)).astype(dtype)


def check_scan(kind, name, values, found):
    scanned = UFUNCS[name].accumulate(np.append(identity_of(name, values.dtype), values), dtype=values.dtype)
    expected = {"inclusive": scanned[1:], "exclusive": scanned[:-1]}.get(kind, scanned[-1])
    np.testing.assert_array_equal(found[:1] if kind == "reduce" else found, expected, f"{kind}_{name}")


def sample(dtype, n):
    return (np.random.default_rng(n).integers(-99, 99, n) * (2**33 + 1 if dtype == np.int64 else 1)).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "log2_size"),
    [
        (np.int32, None),
        (np.float64, None),
        pytest.param(np.uint32, 3, marks=pytest.mark.qd(default_ip=qd.i64)),
        pytest.param(np.int64, 5, marks=pytest.mark.full),
    ],
)
def test_subgroup_reductions_and_scans(dtype, log2_size):
    cases = [(kind, name) for kind in ("reduce", "reduce_all", "inclusive", "exclusive") for name in list(UFUNCS)[:3]]
    if dtype != np.float64:
        cases += [(kind, name) for kind in ("inclusive", "exclusive") for name in list(UFUNCS)[3:]]
    suffix, extra = ("", ()) if log2_size is None else ("_tiled", (log2_size,))
    functions = [getattr(subgroup, f"{kind}_{name}{suffix}") for kind, name in cases]
    segmented = [getattr(subgroup, f"segmented_reduce_{name}{suffix}") for name in list(UFUNCS)[:3]]

    @qd.kernel
    def collect(x: Array, heads: Array, out: Array):
        qd.loop_config(block_dim=BLOCK)
        for i in x:
            value, head = x[i], heads[i]
            results = [each(value, *extra) for each in functions] + [each(value, head, *extra) for each in segmented]
            for k in qd.static(range(len(results))):
                out[k, i] = results[k]

    for n in COUNTS:
        x, out = sample(dtype, n), np.zeros((len(cases) + 3, n), dtype)
        heads = np.where(np.random.default_rng(0).random(n) < 0.08, 6, 0).astype(np.int32)
        collect(x, heads, out)
        for lanes in groups_of(n, subgroup.group_size() if log2_size is None else 2**log2_size):
            for (kind, name), row in zip(cases, out, strict=False):
                check_scan(kind, name, x[lanes], row[lanes])
            cuts = np.flatnonzero(heads[lanes])
            for name, row in zip(UFUNCS, out[-3:], strict=False):
                for values, found in zip(np.split(x[lanes], cuts), np.split(row[lanes], cuts), strict=True):
                    check_scan("inclusive", name, values, found)


@qd.kernel
def exchange(x: Array, sources: Array, out: Array):
    qd.loop_config(block_dim=128)
    for i in x:
        value = x[i]
        out[0, i] = subgroup.shuffle(value, qd.u32(sources[i]))
        out[1, i] = subgroup.shuffle_up(value, 3)
        out[2, i] = subgroup.shuffle_down(value, qd.u32(5))
        out[3, i] = subgroup.shuffle_xor(value, subgroup.group_size() - 2)
        out[4, i] = subgroup.broadcast(qd.Vector([1, value], x.dtype), 7)[1]
        out[5, i] = subgroup.broadcast_first(value)


def check_exchange(dtype):
    size, n = subgroup.group_size(), 128 + 40
    x, out = sample(np.int64, n).astype(dtype), np.zeros((6, n), dtype)
    sources = np.random.default_rng(0).integers(0, 40 % size, n, np.int32)
    exchange(x, sources, out)
    lane = np.arange(n) % size
    below, above = np.where(lane < 3, lane, lane - 3), np.where(lane + 5 < size, lane + 5, lane)
    for found, source in zip(out, [sources, below, above, lane ^ (size - 2), 7, 0], strict=True):
        index = np.arange(n) - lane + source
        np.testing.assert_array_equal(found[index < n], x[index[index < n]])


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.int64])
def test_shuffles(dtype):
    assert 2 ** subgroup.log2_group_size() == subgroup.group_size() == (32 if qd.cfg.arch == qd.cuda else 64)
    check_exchange(dtype)


@pytest.mark.qd(include=qd.amdgpu)
def test_shuffles_cross_the_halves_of_a_wave_on_gfx11(sim, tmp_path, monkeypatch):
    qd.reset()
    sim.configure(arch="gfx1100")
    monkeypatch.setenv("QD_GPU_DUMP_DIR", str(tmp_path))
    qd.init(qd.amdgpu)
    check_exchange(np.int64)


def bits_of(flags):
    return sum(1 << int(lane) for lane in np.flatnonzero(flags))


def test_votes_and_lane_masks():
    @qd.kernel
    def vote(x: Array, out: Array):
        qd.loop_config(block_dim=BLOCK)
        for i in x:
            value, lane = x[i], subgroup.invocation_id()
            results = [lane, subgroup.elect(), subgroup.ballot(value), subgroup.ballot_first_n(value, 5)]
            wholes = [subgroup.all_true(value), subgroup.any_true(value), subgroup.all_equal(value)]
            tiles = [f(value, 2) for f in (subgroup.all_true_tiled, subgroup.any_true_tiled, subgroup.all_equal_tiled)]
            blocks = [block.sync_all_nonzero(value), block.sync_any_nonzero(value), block.sync_count_nonzero(value)]
            masks = [getattr(subgroup, f"lanemask_{name}")(lane % 32) for name in ("lt", "le", "eq", "gt", "ge")]
            for k, result in qd.static(enumerate(results + wholes + tiles + blocks + masks)):
                out[k, i] = result

    for n, share in zip(COUNTS * 2, [0.5, 0.9, 1, 0, 1, 0, 0.1, 1], strict=True):
        x, out = (np.random.default_rng(n).random(n) < share).astype(np.int32) * 2, np.zeros((18, n), np.uint64)
        vote(x, out)
        for lanes in groups_of(n, subgroup.group_size()):
            own = x[lanes]
            for lane, found in enumerate(out[:, lanes].T.tolist()):
                assert found[:4] == [lane, lane == 0, bits_of(own), bits_of(own[:5])]
                assert found[4:7] == [own.all(), own.any(), np.ptp(own) == 0]
                tile = own[lane & -4 :][:4]
                assert found[7:10] == [tile.all(), tile.any(), np.ptp(tile) == 0]
                orders = np.less, np.less_equal, np.equal, np.greater, np.greater_equal
                assert found[13:] == [bits_of(order(np.arange(32), lane % 32)) for order in orders]
        for threads in groups_of(n, BLOCK):
            assert (out[10:13, threads].T == [x[threads].all(), x[threads].any(), np.count_nonzero(x[threads])]).all()


def test_bitonic_sort():
    @qd.kernel
    def sort(keys: Array, values: Array):
        qd.loop_config(block_dim=BLOCK)
        for i in range(keys.shape[1]):
            keys[0, i], values[0, i] = subgroup.bitonic_sort_kv(keys[0, i], values[0, i])
            keys[1, i], values[1, i] = subgroup.bitonic_sort_kv_tiled(keys[1, i], values[1, i], 3)

    for n in COUNTS:
        key = np.random.default_rng(n).choice(np.float32([-np.inf, -2, 0, 1, 3.5, np.nan]), n)
        value = sample(np.int64, n)
        keys, values = np.stack([key, key]), np.stack([value, value])
        sort(keys, values)
        for row, width in enumerate([subgroup.group_size(), 8]):
            for lanes in groups_of(n, width):
                order = np.lexsort([value[lanes], key[lanes]])
                np.testing.assert_array_equal(keys[row, lanes], key[lanes][order])
                np.testing.assert_array_equal(values[row, lanes], value[lanes][order])


def test_tiled_groups_may_take_different_paths():
    @qd.kernel
    def count(out: Array):
        qd.loop_config(block_dim=64)
        for i in out:
            for _ in range(i // 8):
                out[i] += subgroup.reduce_all_add_tiled(i, 3)

    out, i = np.zeros(128, np.int32), np.arange(128)
    count(out)
    np.testing.assert_array_equal(out, i // 8 * i.reshape(-1, 8).sum(1).repeat(8))


def test_lanes_go_on_together_after_a_loop_that_updates_a_shared_array():
    """Each lane reads the first row, for longer than the lane before, and then overwrites its own entry there."""

    @qd.kernel
    def prefix_sums(x: Array):
        qd.loop_config(block_dim=32)
        for i in x:
            lane, rows = i % 32, block.SharedArray((2, 32), qd.i32)
            rows[0, lane], rows[1, lane] = x[i], 0
            subgroup.sync()
            for k in range(lane + 1):
                rows[1, lane] = rows[1, lane] + rows[0, k]
            rows[0, lane] = rows[1, lane]
            subgroup.sync()
            x[i] = rows[0, lane]

    x = sample(np.int32, 128)
    expected = x.reshape(4, 32).cumsum(1).ravel()
    prefix_sums(x)
    np.testing.assert_array_equal(x, expected)


def test_warp_functions():
    full, odd = 0xFFFFFFFF, 0xAAAAAAAA

    @qd.kernel
    def use(x: Array, out: Array):
        qd.loop_config(block_dim=64)
        for i in x:
            value, mask, staged = x[i], qd.u32(full), block.SharedArray(64, qd.i32)
            staged[i % 64] = value
            warp.sync(mask)
            results = [staged[i % 64 ^ 1], warp.shfl_sync_i32(mask, value, 9), warp.shfl_xor_i32(mask, value, 6)]
            subgroup.sync()
            subgroup.mem_fence()
            moves = [f(mask, value, 2) for f in (warp.shfl_up_i32, warp.shfl_up_f32, warp.shfl_down_i32)]
            floats = [warp.shfl_down_f32(mask, value, 2), warp.shfl_sync_f32(mask, value, 33)]
            votes = [warp.ballot(value), warp.match_any(mask, value), warp.match_all(mask, value)]
            for k, result in qd.static(enumerate(results + moves + floats + votes)):
                out[k, i] = result
            if i % 2:
                out[11, i] = warp.active_mask()
                for k, f in qd.static(enumerate([warp.all_nonzero, warp.any_nonzero, warp.unique, warp.match_all])):
                    out[12 + k, i] = f(qd.u32(odd), value)

    x = np.concatenate([np.random.default_rng(0).integers(0, 4, 32), [0, 3] * 16, [0] * 32]).astype(np.int32)
    out = np.zeros((16, 96), np.int64)
    use(x, out)
    for i, found in enumerate(out.T.tolist()):
        own, lane = x[i & -32 :][:32], i % 32
        up, down, odds = own[lane - 2 if lane >= 2 else lane], own[lane + 2 if lane < 30 else lane], own[1::2]
        assert found[:8] == [own[lane ^ 1], own[9], own[lane ^ 6], up, up, down, down, own[1]]
        assert found[8:11] == [bits_of(own), bits_of(own == own[lane]), full * (np.ptp(own) == 0)]
        if i % 2:
            assert found[11] >> lane & 1 and not found[11] & ~odd
            assert found[12:] == [odds.all(), odds.any(), odds.all() == odds.any(), odd * (np.ptp(odds) == 0)]


@pytest.mark.parametrize(("size", "dtype"), [(32, np.int64), (160, np.float32), (1024, np.int32)])
def test_block_reductions_and_scans_in_a_loop(size, dtype):
    names = list(UFUNCS)[: 1 if size == 1024 else 3]
    cases = [(kind, name) for kind in ("reduce", "reduce_all", "inclusive", "exclusive") for name in names]
    functions = [getattr(block, f"{kind}_{name}") for kind, name in cases]

    @qd.kernel
    def collect(x: Array, out: Array):
        qd.loop_config(block_dim=size)
        for i in range(x.shape[1]):
            for row in range(x.shape[0]):
                for k, function in qd.static(enumerate(functions)):
                    out[k, row, i] = function(x[row, i], size, x.dtype)

    for n in (size, size + 1, 2 * size - 7):
        x, out = sample(dtype, 2 * n).reshape(2, n), np.zeros((len(cases), 2, n), dtype)
        collect(x, out)
        for threads in groups_of(n, size, size):
            for (kind, name), rows in zip(cases, out, strict=True):
                for values, found in zip(x, rows, strict=True):
                    check_scan(kind, name, values[threads], found[threads])


def test_block_collectives_keep_the_order_of_a_funcs_operands():
    affine = qd.types.vector(2, qd.u32)

    @qd.func
    def compose(first, second):
        assert first[0] % 2 == 1 and second[0] % 2 == 1, "an operand is not a thread's value"
        return qd.Vector([first[0] * second[0], first[1] * second[0] + second[1]])

    @qd.kernel
    def collect(x: qd.types.ndarray(affine), out: qd.types.ndarray(affine)):
        qd.loop_config(block_dim=192)
        for i in x:
            out[0, i] = block.reduce_all(x[i], 192, compose, affine)
            out[1, i] = block.inclusive_scan(x[i], 192, compose, affine)
            out[2, i] = block.exclusive_scan(x[i], 192, compose, affine(1, 0), affine)

    x, out = sample(np.uint32, 2 * 300).reshape(300, 2) | 1, np.zeros((3, 300, 2), np.uint32)
    collect(x, out)
    for threads in groups_of(300, 192, 192):
        running = [(1, 0)]
        for scale, shift in x[threads].tolist():
            running.append((running[-1][0] * scale % 2**32, (running[-1][1] * scale + shift) % 2**32))
        np.testing.assert_array_equal(out[:, threads], [running[-1:] * len(running[1:]), running[1:], running[:-1]])


def test_a_func_that_checks_its_operands_sees_only_neighbouring_stretches():
    @qd.func
    def join(left, right):
        assert left[1] + 1 == right[0]
        return qd.Vector([left[0], right[1]])

    @qd.kernel
    def spans(whole: Array, so_far: Array):
        qd.loop_config(block_dim=128)
        for i in whole:
            whole[i] = block.reduce_all(qd.Vector([i, i]), 128, join, qd.math.ivec2)[1]
            so_far[i] = block.inclusive_scan(qd.Vector([i, i]), 128, join, qd.math.ivec2)[0]

    whole, so_far = np.zeros((2, 227), np.int32)
    spans(whole, so_far)
    assert whole.tolist() == [127] * 128 + [226] * 99
    assert so_far.tolist() == [0] * 128 + [128] * 99


def test_radix_rank():
    @qd.kernel
    def rank(keys: Array, out: Array):
        qd.loop_config(block_dim=256)
        for i in keys:
            bins, starts = block.SharedArray((256,), qd.i32), block.SharedArray((256,), qd.i32)
            out[0, i] = block.radix_rank_match_atomic_or(keys[i], 256, 8, 4, 6, bins, starts)
            out[1, i], out[2, i] = bins[255 - i % 256], starts[255 - i % 256]

    keys, out = np.random.default_rng(0).integers(0, 2**32, 512, np.uint32), np.zeros((3, 512), np.int32)
    rank(keys, out)
    for threads in groups_of(512, 256, 256):
        digits = keys[threads] >> 4 & 63
        counts = np.bincount(digits, minlength=256)
        expected = [np.argsort(np.argsort(digits, kind="stable")), counts[::-1], (np.cumsum(counts) - counts)[::-1]]
        np.testing.assert_array_equal(out[:, threads], expected)
    with pytest.raises(qd.QuadrantsAssertionError, match="a full block of 256 threads, not 44"):
        rank(keys[:300], out)


@pytest.mark.parametrize("scope", ["subgroup", "tile", "block", "vote"])
def test_assertion_inside_a_collective_loop(scope):
    """The loop ends only when its collective gives the right answer, which it cannot without the failed thread."""

    @qd.func
    def everyone(holds):
        if qd.static(scope == "subgroup"):
            return subgroup.reduce_all_add(holds) == subgroup.group_size()
        elif qd.static(scope == "tile"):
            return subgroup.broadcast_first(subgroup.reduce_all_add_tiled(holds, 3)) == 8
        elif qd.static(scope == "block"):
            return block.reduce_all_add(holds, 128, qd.i32) == 128
        else:
            return block.sync_count_nonzero(holds) == 128

    @qd.kernel
    def iterate(out: Array, culprit: qd.i32, at: qd.i32) -> qd.i32:
        total = 0
        qd.loop_config(block_dim=128)
        for i in out:
            rounds = 0
            while not everyone(rounds >= 5):
                if i == culprit:
                    assert rounds != at, f"thread {i} in round {rounds}"
                rounds += 1
            assert rounds == 5, "a thread went on with rubbish"
            block.sync()
            out[i] = rounds
            total += rounds
        return total

    out = np.zeros(384, np.int32)
    for culprit, at in [(0, 0), (131, 2), (383, 4)]:
        with pytest.raises(qd.QuadrantsAssertionError, match=f"thread {culprit} in round {at}"):
            iterate(out, culprit, at)
        assert iterate(out, -1, 0) == 5 * 384
        np.testing.assert_array_equal(out, 5)


def test_whole_subgroups_continue_in_a_loop_whose_length_the_device_knows(many):
    @qd.kernel
    def sums(out: Array, n: Array):
        qd.loop_config(block_dim=128)
        for i in range(n[0]):
            if i // 64 % 3 == 1:
                continue
            out[i] = subgroup.reduce_all_add_tiled(i % 7, 4)

    out, i = np.zeros(many, np.int32), np.arange(many)
    sums(out, np.int32([many]))
    np.testing.assert_array_equal(out, (i % 7).reshape(-1, 16).sum(1).repeat(16) * (i // 64 % 3 != 1))


def test_derivatives_pass_through_shuffles_or_are_refused():
    x, y = (
        qd.field(qd.f32, 32, needs_grad=True, needs_dual=True),
        qd.field(qd.f32, 32, needs_grad=True, needs_dual=True),
    )

    @qd.kernel
    def squares():
        for i in x:
            y[i] += subgroup.inclusive_add(x[i] * x[i])

    x.from_numpy(np.arange(32, dtype=np.float32))
    with qd.ad.FwdMode(loss=y, param=x, seed=[1.0] * 32):
        squares()
    np.testing.assert_array_equal(y.dual.to_numpy(), np.cumsum(2 * np.arange(32)))
    with pytest.raises(qd.QuadrantsCompilationError, match="cannot be reversed"):
        squares.grad()


def test_misuse_is_refused_while_compiling():
    @qd.kernel
    def apply(out: Array, function: qd.template(), extra: qd.template()):
        for i in out:
            out[i] = function(out[i], *extra)

    out = np.zeros(4, np.float32)
    for function, extra, message in [
        (subgroup.reduce_add_tiled, (7,), "log2_size must be from 0 to [56] here, not 7"),
        (subgroup.shuffle, (1.5,), "a lane must be an integer"),
        (subgroup.inclusive_xor, (), "integer"),
        (subgroup.ballot_first_n, (33,), "from 1 to 32 lanes, not 33"),
        (block.reduce_add, (64, qd.f32), "block_dim is 64 here, but the loop's blocks have 128 threads"),
    ]:
        with pytest.raises(qd.QuadrantsCompilationError, match=message):
            apply(out, function, extra)
    with pytest.raises(qd.QuadrantsSyntaxError, match="need a GPU"):
        qd.compile(apply, out, subgroup.reduce_add, (), target="sse")
