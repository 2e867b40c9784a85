"""A failed check stops a GPU without a hang or a trap, and reaches Python whole."""

import contextlib
import gc
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import quadrants as qd
from quadrants.simt import block

pytestmark = [pytest.mark.qd(include=qd.gpu), pytest.mark.usefixtures("strict_barriers")]

Array = qd.types.ndarray()
BLOCK = 128
N = 4 * BLOCK
NOBODY = -1
# The first and last thread of a block, either side of a wave's edge, and the last of all.
CULPRITS = [0, BLOCK - 1, BLOCK + 63, BLOCK + 64, N - 1]


@contextlib.contextmanager
def fails(message, error=qd.QuadrantsAssertionError):
    """Expect a failure whose last line is `message`, at the latest from a `sync`."""
    with pytest.raises(error, match=rf"\n{re.escape(message)}$"):
        yield
        qd.sync()


def on_device(values):
    values = np.asarray(values, np.int32)
    array = qd.ndarray(qd.i32, values.shape)
    array.from_numpy(values)
    return array


def mirrored(values):
    return values.reshape(-1, BLOCK)[:, ::-1].ravel()


def block_of(values, i):
    return values[i - i % BLOCK :][:BLOCK]


@qd.kernel
def number(out: Array, culprit: qd.i32):
    for i in out:
        assert i != culprit, f"thread {i}"
        out[i] = i + 1


def test_one_thread_fails():
    for culprit in CULPRITS:
        out = qd.ndarray(qd.i32, N)
        with fails(f"thread {culprit}"):
            number(out, culprit)
        assert out[culprit] == 0
        number(out, NOBODY)
        np.testing.assert_array_equal(out.to_numpy(), np.arange(N) + 1)


def test_all_threads_fail_with_one_whole_message():
    @qd.kernel
    def check(n: qd.i32):
        for i in range(n):
            assert i % 2 == 0, f"odd {i} {qd.i64(i) << 33} {-i}"
            assert i % 2 == 1, f"even {i} {qd.f64(i) / 2:.1f}"

    for _ in range(5):
        with pytest.raises(qd.QuadrantsAssertionError) as caught:
            check(20_000)
            qd.sync()
        message = str(caught.value).splitlines()[-1]
        i = int(message.split()[1])
        assert message == (f"odd {i} {i << 33} {-i}" if i % 2 else f"even {i} {i / 2:.1f}")
        qd.sync()


def test_failure_before_between_and_after_barriers():
    @qd.kernel
    def mirror_twice(out: Array, stage: qd.i32, culprit: qd.i32):
        qd.loop_config(block_dim=BLOCK)
        for i in range(N):
            tile = block.SharedArray((2, BLOCK), qd.i32)
            t = block.thread_idx()
            assert stage != 0 or i != culprit, f"before {i}"
            tile[0, t] = i + 1
            block.sync()
            out[0, i] = tile[0, BLOCK - 1 - t]
            assert stage != 1 or i != culprit, f"between {i}"
            tile[1, t] = out[0, i]
            block.sync()
            assert stage != 2 or i != culprit, f"after {i}"
            out[1, i] = tile[1, BLOCK - 1 - t]

    for stage, name in enumerate(["before", "between", "after"]):
        for culprit in CULPRITS:
            out = qd.ndarray(qd.i32, (2, N))
            with fails(f"{name} {culprit}"):
                mirror_twice(out, stage, culprit)
            assert out[1, culprit] == 0
            # No neighbour goes on with what the failed thread never wrote.
            assert not any(block_of(row, culprit).any() for row in out.to_numpy()[stage:2])
    mirror_twice(out, 0, NOBODY)
    np.testing.assert_array_equal(out.to_numpy(), [mirrored(np.arange(N) + 1), np.arange(N) + 1])


def test_failure_in_a_loop_with_barriers_whose_trip_count_is_loaded():
    @qd.kernel
    def rotate(trips: Array, out: Array, place: qd.i32, culprit: qd.i32):
        qd.loop_config(block_dim=BLOCK)
        for i in range(N):
            tile = block.SharedArray(BLOCK, qd.i32)
            t, value = block.thread_idx(), i
            assert place != 0 or i != culprit, f"0 in {i}"  # This thread never loads the count.
            for trip in range(trips[i // BLOCK]):
                assert place != 1 or i != culprit or trip != 1, f"1 in {i}"
                tile[t] = value
                block.sync()
                assert place != 2 or i != culprit or trip != 1, f"2 in {i}"
                value = tile[(t + 1) % BLOCK]
                block.sync()
                assert place != 3 or i != culprit or trip != 1, f"3 in {i}"
            out[i] = value + 1

    trips = [2, 5, 0, 3]
    for place in range(4):
        for culprit in CULPRITS:
            out = qd.ndarray(qd.i32, N)
            with fails(f"{place} in {culprit}"):
                rotate(on_device(trips), out, place, culprit)
            assert out[culprit] == 0
    rotate(on_device(trips), out, 0, NOBODY)
    expected = [np.roll(row, -count) for row, count in zip(np.arange(N).reshape(-1, BLOCK) + 1, trips, strict=True)]
    np.testing.assert_array_equal(out.to_numpy(), np.ravel(expected))


def test_failure_in_a_while_loop_with_barriers_and_a_break():
    @qd.kernel
    def count_up(out: Array, culprit: qd.i32):
        qd.loop_config(block_dim=BLOCK)
        for i in range(N):
            counter = block.SharedArray(1, qd.i32)
            is_last = block.thread_idx() == BLOCK - 1
            if is_last:
                counter[0] = 0
            while True:
                block.sync()
                seen = counter[0]
                assert i != culprit or seen != 2, f"thread {i}"
                if seen == 4:
                    break
                block.sync()
                if is_last:
                    counter[0] = seen + 1
            out[i] = counter[0]

    out = qd.ndarray(qd.i32, N)
    for culprit in CULPRITS:
        with fails(f"thread {culprit}"):
            count_up(out, culprit)
    count_up(out, NOBODY)
    assert out.to_numpy().tolist() == [4] * N


def test_failure_in_a_branch_with_barriers():
    @qd.kernel
    def branch(mirrors: Array, out: Array, place: qd.i32, culprit: qd.i32):
        qd.loop_config(block_dim=BLOCK)
        for i in range(N):
            tile = block.SharedArray(BLOCK, qd.i32)
            t, value = block.thread_idx(), i
            assert place != 0 or i != culprit, f"0 in {i}"
            if mirrors[i // BLOCK]:
                assert place != 1 or i != culprit, f"1 in {i}"
                tile[t] = i
                block.sync()
                assert place != 2 or i != culprit, f"2 in {i}"
                value = tile[BLOCK - 1 - t]
            else:
                assert place == 0 or i != culprit, f"{place} in {i}"
            block.sync()
            out[i] = value + 1

    mirrors = np.array([1, 0, 0, 1])
    for place in range(3):
        for culprit in CULPRITS:
            out = qd.ndarray(qd.i32, N)
            with fails(f"{place} in {culprit}"):
                branch(on_device(mirrors), out, place, culprit)
            assert not block_of(out.to_numpy(), culprit).any()
    branch(on_device(mirrors), out, 0, NOBODY)
    numbers = np.arange(N) + 1
    np.testing.assert_array_equal(out.to_numpy(), np.where(mirrors.repeat(BLOCK), mirrored(numbers), numbers))


@pytest.mark.parametrize("has_barrier", [False, True])
def test_failure_with_reductions(has_barrier, many):
    @qd.kernel
    def total(n: qd.i32, culprit: qd.i32) -> tuple[qd.i64, qd.i32]:
        result, largest = qd.i64(0), 0
        qd.loop_config(block_dim=BLOCK)
        for i in range(n):
            result += i
            assert i != culprit, f"thread {i}"
            if qd.static(has_barrier):
                block.sync()
            largest = max(largest, i)
        return result, largest

    for n, culprit in [(N, 0), (N, N - 1), (many, 70), (many, many - 1)]:
        with fails(f"thread {culprit}"):
            total(n, culprit)
        # This would be wrong if the count of finished blocks were left over.
        assert total(N, NOBODY) == (N * (N - 1) // 2, N - 1)


@pytest.mark.parametrize("extra", [0, 37], ids=["full blocks", "partial block"])
def test_failure_with_several_grid_stride_steps(extra, many, simulator):
    @qd.kernel
    def first_of_block(n: Array, out: Array, culprit: qd.i32):
        qd.loop_config(block_dim=BLOCK)
        for i in range(n[0]):
            first = block.SharedArray(1, qd.i32)
            if block.thread_idx() == 0:
                first[0] = i + 1
            assert i != culprit, f"before {i}"
            block.sync()
            assert i != -culprit - 2, f"after {i}"
            out[i] = first[0]

    if simulator and extra:
        simulator.configure(strict_barriers=False)
    n = many + extra
    for culprit in [5, many // 2 + 70, n - 1]:
        for name, argument in [("before", culprit), ("after", -culprit - 2)]:
            out = qd.ndarray(qd.i32, n)
            with fails(f"{name} {culprit}"):
                first_of_block(on_device([n]), out, argument)
            assert out[culprit] == 0
    first_of_block(on_device([n]), out, NOBODY)
    np.testing.assert_array_equal(out.to_numpy(), np.arange(n) // BLOCK * BLOCK + 1)
    if simulator:
        assert simulator.launches()[-1].grid * BLOCK * 2 < n


# Each block waits only for a thread of its own, which is sure to be running.
@pytest.mark.parametrize("how", ["volatile", "atomic", "volatile, then a barrier"])
def test_thread_that_others_spin_on_fails(how):
    @qd.kernel
    def wait(flags: Array, out: Array, setter: qd.i32, fails_in: qd.i32):
        qd.loop_config(block_dim=BLOCK)
        for i in range(N):
            own = i // BLOCK
            if i % BLOCK == setter:
                assert own != fails_in, f"setter {i}"
                qd.atomic_exchange(flags[own], 1)
            if qd.static(how == "atomic"):
                while qd.atomic_add(flags[own], 0) == 0:
                    pass
            else:
                while qd.volatile_load(flags[own]) == 0:
                    pass
            if qd.static(how.endswith("barrier")):
                block.sync()
            out[i] = 1

    for culprit in CULPRITS:
        out = qd.ndarray(qd.i32, N)
        with fails(f"setter {culprit}"):
            wait(qd.ndarray(qd.i32, N // BLOCK), out, culprit % BLOCK, culprit // BLOCK)
        assert not block_of(out.to_numpy(), culprit).any()
    wait(qd.ndarray(qd.i32, N // BLOCK), out, 70, NOBODY)
    assert out.to_numpy().all()


def test_failure_inside_a_spin_loop():
    @qd.kernel
    def wait(flag: Array, culprit: qd.i32):
        qd.loop_config(block_dim=BLOCK)
        for i in range(BLOCK):
            turns = 0
            while qd.volatile_load(flag[0]) == 0:
                turns += 1
                assert i != culprit or turns < 3, f"thread {i} after {turns}"
            flag[1] += 1

    for culprit in [0, 63, 64, BLOCK - 1]:
        flag = on_device([0, 0])
        with fails(f"thread {culprit} after 3"):
            wait(flag, culprit)
        assert flag[1] == 0
    flag[0] = 1
    wait(flag, 0)
    assert flag[1] == BLOCK


def test_failure_in_an_inlined_func_with_a_barrier():
    @qd.func
    def checked(value, culprit):
        assert value != culprit, f"value {value}"
        return value

    @qd.func
    def from_opposite_thread(value, culprit):
        tile = block.SharedArray(BLOCK, qd.i32)
        tile[block.thread_idx()] = checked(value, culprit)
        block.sync()
        return tile[BLOCK - 1 - block.thread_idx()]

    @qd.kernel
    def outermost(out: Array, culprit: qd.i32):
        qd.loop_config(block_dim=BLOCK)
        for i in range(N):
            out[i] = from_opposite_thread(i, culprit)

    out = qd.ndarray(qd.i32, N)
    with pytest.raises(qd.QuadrantsAssertionError, match=r"(?s)outermost.*from_opposite_thread.*checked.*value 200$"):
        outermost(out, 200)
        qd.sync()
    outermost(out, NOBODY)
    np.testing.assert_array_equal(out.to_numpy(), mirrored(np.arange(N)))


def test_failure_in_the_second_of_three_tasks():
    @qd.kernel
    def stages(out: Array, culprit: qd.i32):
        for i in range(N):
            out[0, i] = 1
        for i in range(N):
            assert i != culprit, f"thread {i}"
            out[1, i] = out[0, N - 1 - i] + 1
        for i in range(N):
            out[2, i] = out[1, N - 1 - i] + 1

    out = qd.ndarray(qd.i32, (3, N))
    with fails("thread 300"):
        stages(out, 300)
    first, second, third = out.to_numpy()
    assert first.all() and second[300] == 0 and not third.any()
    stages(out, NOBODY)
    assert out.to_numpy().tolist() == [[1] * N, [2] * N, [3] * N]


@pytest.mark.qd(check_out_of_bound=False)  # So that a task may have no check at all.
def test_launches_queued_behind_a_failure_do_nothing():
    @qd.kernel
    def every_kind_of_task(out: Array, can_fail: qd.template()):
        out[0, 0] = 1
        for i in range(N):
            assert not can_fail or out[1, i] == 0, "second failure"
            out[1, i] = 1
        for i in range(N):
            assert not can_fail or out[1, N - 1 - i] == 1, "second failure"
            out[2, 0] += 1
        qd.loop_config(block_dim=BLOCK)
        for i in range(N):
            assert not can_fail or out[2, 0] == N, "second failure"
            out[3, i] = 1
            block.sync()

    scratch = qd.ndarray(qd.i32, N)
    for can_fail in False, True:
        out = qd.ndarray(qd.i32, (4, N))
        every_kind_of_task(qd.ndarray(qd.i32, (4, N)), can_fail)
        with fails("thread 9"):
            number(scratch, 9)
            every_kind_of_task(out, can_fail)
            number(scratch, 10)
        assert not out.to_numpy().any()
        every_kind_of_task(out, can_fail)
        assert out.to_numpy().sum(axis=1).tolist() == [1, N, N, N]


def test_bounds_and_division_failures_ahead_of_a_barrier():
    @qd.kernel
    def compute(table: Array, inputs: Array, out: Array):
        qd.loop_config(block_dim=BLOCK)
        for i in range(N):
            tile = block.SharedArray(BLOCK, qd.i32)
            tile[block.thread_idx() + inputs[0, i]] = table[inputs[1, i]] // (1 - inputs[2, i])
            block.sync()
            out[i] = tile[0]

    table, out = on_device([7] * 11), qd.ndarray(qd.i32, N)
    for row, value, error, pattern in [
        (0, 200, IndexError, rf"\b202\b.*\b{BLOCK}\b"),
        (1, -3, IndexError, r"-3\b.*table.*\b11\b"),
        (2, 1, ZeroDivisionError, "zero"),
    ]:
        inputs = np.zeros((3, N))
        inputs[row, BLOCK + 2] = value
        with pytest.raises(error, match=pattern) as caught:
            compute(table, on_device(inputs), out)
            qd.sync()
        assert isinstance(caught.value, qd.QuadrantsAssertionError)
    compute(table, qd.ndarray(qd.i32, (3, N)), out)
    assert out.to_numpy().tolist() == [7] * N


def test_percent_signs_and_braces_are_only_text():
    @qd.kernel
    def check(form: qd.i32):
        for i in range(N):
            assert form != 0 or i != 7, "100% {} {0} %d %s %n }{"
            assert form != 1 or i != 7, f"{{{i}}} is {i}% %s {{}}"
            assert form != 2 or i != 7, "{%d} is %d%% {}" % (i, i)

    for form, message in enumerate(["100% {} {0} %d %s %n }{", "{7} is 7% %s {}", "{7} is 7% {}"]):
        with fails(message):
            check(form)


def test_message_holds_values_of_every_width():
    @qd.kernel
    def check(a: qd.i8, b: qd.u16, c: qd.i64, d: qd.u64, e: qd.f32, f: qd.f64):
        assert a > 0, f"{a} {b} {c} {d} {e:.2f} {f:.15f}"

    with fails(f"-128 65535 {-(2**63)} {2**64 - 1} -0.25 0.333333333333333"):
        check(-128, 65535, -(2**63), 2**64 - 1, -0.25, 1 / 3)


@qd.kernel
def first(a: Array) -> qd.i32:
    return a[0]


WAITS = {
    "sync": lambda a: qd.sync(),
    "element": lambda a: a[0],
    "to_numpy": lambda a: a.to_numpy(),
    "from_numpy": lambda a: a.from_numpy(np.zeros(N, np.int32)),
    "result": first,
    "host array": lambda a: number(np.zeros(N, np.int32), NOBODY),
}


def test_failure_is_raised_once_by_whatever_waits():
    failing, other = qd.ndarray(qd.i32, N), qd.ndarray(qd.i32, N)
    for culprit, wait in enumerate(WAITS.values()):
        number(failing, culprit)
        with pytest.raises(qd.QuadrantsAssertionError, match=f"thread {culprit}$"):
            wait(other)
        wait(other)


def test_failure_is_raised_by_the_next_launch_once_it_has_happened(sim):
    failing, other = qd.ndarray(qd.i32, N), qd.ndarray(qd.i32, N)
    sim.configure(eager=True)
    number(failing, 3)
    with pytest.raises(qd.QuadrantsAssertionError, match="thread 3$"):
        number(other, NOBODY)
    assert not other.to_numpy().any()
    number(other, NOBODY)
    assert other[N - 1] == N


@pytest.mark.parametrize("by", ["reset", "init"])
def test_failure_is_raised_by_the_end_of_its_program(by, qd_arch):
    out = qd.ndarray(qd.i32, N)
    number(out, 3)
    with pytest.raises(qd.QuadrantsAssertionError, match="thread 3$"):
        qd.reset() if by == "reset" else qd.init(qd_arch)
    assert out.shape is None
    qd.init(qd_arch, enable_fallback=False)
    out = qd.ndarray(qd.i32, N)
    number(out, NOBODY)
    assert out[N - 1] == N


def test_failure_is_reported_at_exit(run_on_gpu):
    process = run_on_gpu("""
        @qd.kernel
        def check(x: qd.i32):
            assert x < 0, f"x is {x}"

        check(42)
        print("last line")
        """)
    assert (process.returncode, process.stdout) == (1, "last line\n")
    assert "QuadrantsAssertionError" in process.stderr and process.stderr.count("x is 42") == 1


@pytest.mark.qd(debug=True)
def test_debug_makes_the_failing_call_raise():
    out = qd.ndarray(qd.i32, N)
    with pytest.raises(qd.QuadrantsAssertionError, match="thread 3$"):
        number(out, 3)
    number(out, NOBODY)
    assert out[3] == 4


def test_failure_of_a_kernel_that_has_been_dropped():
    def launch_and_drop():
        out = qd.ndarray(qd.i32, N)

        @qd.kernel
        def short_lived(out: Array):
            for i in out:
                assert i != 77, f"dropped {i}"

        short_lived(out)

    launch_and_drop()
    gc.collect()
    with pytest.raises(qd.QuadrantsAssertionError, match=r"(?s)short_lived.*dropped 77$"):
        qd.sync()


def test_failure_names_its_own_kernel_among_those_queued():
    def make(name):
        @qd.kernel
        def check(x: qd.i32):
            assert x == 0, f"{name} got {x}"

        check(0)
        return check

    kernels = [make(name) for name in "abc"]
    for culprit, name in enumerate("abc"):
        with fails(f"{name} got 1"):
            for position, kernel in enumerate(kernels):
                kernel(int(position >= culprit))


def test_each_python_thread_gets_the_failures_of_the_launches_that_it_waits_for():
    @qd.kernel
    def total(scale: qd.i32) -> qd.i32:
        result = 0
        for i in range(N):
            assert scale >= 0 or i != 100, f"scale {scale}"
            result += scale
        return result

    start = threading.Barrier(4)

    def work(thread):
        start.wait()
        for _ in range(25):
            assert total(thread) == thread * N
            with pytest.raises(qd.QuadrantsAssertionError, match=f"scale {-thread}$"):
                total(-thread)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))


def test_failure_outlives_the_python_thread_that_launched_it():
    out = qd.ndarray(qd.i32, N)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(number, out, 3).result()
    with pytest.raises(qd.QuadrantsAssertionError, match="thread 3$"):
        qd.sync()


def test_failure_reaches_every_python_thread_whose_launches_it_cancelled(sim):
    @qd.kernel
    def mark(out: Array):
        out[0] = 1

    early, failing, late = (qd.ndarray(qd.i32, N) for _ in range(3))
    with ThreadPoolExecutor(1) as ahead, ThreadPoolExecutor(1) as culprit, ThreadPoolExecutor(1) as behind:
        ahead.submit(mark, early).result()
        culprit.submit(number, failing, 3).result()
        behind.submit(mark, late).result()
        with pytest.raises(qd.QuadrantsAssertionError, match="thread 3$"):
            qd.sync()
        assert ahead.submit(first, early).result() == 1
        for thread in culprit, behind:
            with pytest.raises(qd.QuadrantsAssertionError, match="thread 3$"):
                thread.submit(first, late).result()
            assert thread.submit(first, late).result() == 0
