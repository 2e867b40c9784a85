"""Times `qd.algorithms` on the CPU beside the fastest of several ways to do the same in NumPy."""

import argparse
import functools
import math
import sys
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import quadrants as qd
from report import describe_cpu, format_seconds

SIZES = (10**3, 10**7)
SAMPLES, FEW_SAMPLES = 9, 2
SAMPLE_SECONDS, LONG_SECONDS = 0.01, 0.3

Array = qd.types.ndarray()
Run = Callable[[], Any]


class Case(NamedTuple):
    ours: Run
    result: Run  # of ours
    numpy: list[Run]


def _numbers(dtype: Any, n: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    if np.issubdtype(dtype, np.floating):
        return rng.standard_normal(n).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, n, dtype)


@qd.kernel
def scan_kernel(arr: Array, out: Array, scratch: Array):
    qd.algorithms.exclusive_scan_add(arr, out, scratch, arr.shape[0], arr.dtype, 3)


def scan(dtype: Any, n: int) -> Case:
    arr, out, expected = _numbers(dtype, n), np.zeros(n, dtype), np.zeros(n, dtype)
    scratch = np.zeros(qd.algorithms.exclusive_scan_scratch_slots(n), f"u{arr.itemsize}")
    terms, sums = arr[:-1], expected[1:]
    ways: list[Run] = [lambda: np.add.accumulate(terms, 0, dtype, sums), lambda: terms.cumsum(0, dtype, sums)]
    return Case(lambda: scan_kernel(arr, out, scratch), lambda: out[1:], ways)


@qd.kernel
def select_kernel(arr: Array, flags: Array, out: Array, count: Array, scratch: Array):
    qd.algorithms.select(arr, flags, out, count, scratch, arr.shape[0], 3)


def select(dtype: Any, n: int) -> Case:
    """Half of the elements are kept, at random. Both sides get the flags as booleans, which NumPy is fastest with."""
    arr, mask = _numbers(dtype, n), np.random.default_rng(1).random(n) < 0.5
    out, count = np.zeros(n, dtype), np.zeros(1, np.int32)
    scratch = np.zeros(qd.algorithms.select_scratch_slots(n), np.uint32)
    ways: list[Run] = [lambda: arr[mask], lambda: arr.compress(mask), lambda: arr.take(mask.nonzero()[0])]
    return Case(lambda: select_kernel(arr, mask, out, count, scratch), lambda: out[: count[0]], ways)


@qd.kernel
def sort_kernel(given: Array, keys: Array, spare_keys: Array, ids: Array, values: Array, spare: Array, scratch: Array):
    for i in given:
        keys[i], values[i] = given[i], ids[i]
    bits = qd.static(keys.dtype.bits)
    qd.algorithms.sort(keys, spare_keys, values, spare, scratch, keys.shape[0], keys.dtype, True, bits, 3)


def sort(dtype: Any, n: int) -> Case:
    """Ours is in place, so its time includes a copy of the input."""
    given, ids = _numbers(dtype, n), np.arange(n, dtype=np.int32)
    keys, spare_keys, values, spare = given.copy(), given.copy(), ids.copy(), ids.copy()
    scratch = np.zeros(qd.algorithms.sort_scratch_slots(n), np.uint32)

    def by_argsort() -> np.ndarray:
        order = given.argsort(kind="stable")
        given.take(order)
        return ids.take(order)

    return Case(lambda: sort_kernel(given, keys, spare_keys, ids, values, spare, scratch), lambda: values, [by_argsort])


def cases() -> Iterator[tuple[str, Callable[[int], Case]]]:
    for make, dtypes in {scan: "int32 float32 float64", select: "float32", sort: "int32 float32 int64"}.items():
        for dtype in dtypes.split():
            yield f"{make.__name__} {dtype}", functools.partial(make, np.dtype(dtype))


def best_times(runs: list[Run]) -> list[float]:
    best = [timeit.timeit(run, number=1) for run in runs]
    for _ in range(FEW_SAMPLES if max(best) > LONG_SECONDS else SAMPLES):
        for index, run in enumerate(runs):
            calls = math.ceil(SAMPLE_SECONDS / best[index])
            best[index] = min(best[index], timeit.timeit(run, number=calls) / calls)
    return best


def agrees(found: np.ndarray, expected: np.ndarray) -> bool:
    """NumPy's running sum of floats drifts, since it adds one term at a time."""
    error = 1e-3 * np.abs(expected).max() if np.issubdtype(expected.dtype, np.floating) else 0
    return found.shape == expected.shape and np.allclose(found, expected, rtol=0, atol=error)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose names contain one of these")
    words = parser.parse_args().words
    qd.init(arch=qd.cpu)
    print(
        describe_cpu(),
        f"NumPy {np.__version__}\n",
        "| Case | Elements | Ours | NumPy | Ratio |",
        "|---" * 5 + "|",
        sep="\n",
    )
    failed = False
    for name, make in cases():
        for n in SIZES if not words or any(word in name for word in words) else ():
            case = make(n)
            case.ours()
            if not agrees(case.result(), case.numpy[0]()):
                print(f"WRONG RESULT: {name} of {n}")
                failed = True
                continue
            ours, *theirs = best_times([case.ours, *case.numpy])
            times = " | ".join(map(format_seconds, (ours, min(theirs))))
            print(f"| {name} | {n:,} | {times} | {min(theirs) / ours:.1f}x |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
