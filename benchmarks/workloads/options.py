"""Black-Scholes prices of calls and puts: a branchy formula for each element."""

import numpy as np

from workload import Case, Kind, Tolerance, Workload, calling, launching, njit, uniform

RATE, SIGMA = 0.02, 0.3
A1, A2, A3, A4, A5 = 0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429


def make_options(n: int) -> list[np.ndarray]:
    """Spot, strike, years (some have expired), whether it is a call, and room for the price."""
    is_call = (uniform(0, 1, n, seed=3) < 0.5).astype(np.int32)
    return [uniform(5, 30, n), uniform(5, 30, n, seed=1), uniform(-0.2, 5, n, seed=2), is_call, np.zeros(n, np.float32)]


def with_quadrants(n: int) -> Case:
    import quadrants as qd

    floats = qd.types.ndarray(qd.f32, 1)

    @qd.func
    def normal(d):
        k = 1.0 / (1.0 + 0.2316419 * abs(d))
        tail = 0.39894228 * qd.exp(-0.5 * d * d) * k * (A1 + k * (A2 + k * (A3 + k * (A4 + k * A5))))
        return 1.0 - tail if d > 0.0 else tail

    @qd.kernel
    def price(spot: floats, strike: floats, years: floats, is_call: qd.types.ndarray(qd.i32, 1), out: floats):
        for i in out:
            s, x, t = spot[i], strike[i], years[i]
            sign = 1.0 if is_call[i] else -1.0
            if t <= 0.0:
                out[i] = max(sign * (s - x), 0.0)
            else:
                spread = SIGMA * qd.sqrt(t)
                d = (qd.log(s / x) + (RATE + 0.5 * SIGMA * SIGMA) * t) / spread
                out[i] = sign * (s * normal(sign * d) - x * qd.exp(-RATE * t) * normal(sign * (d - spread)))

    return calling(price, *make_options(n))


def with_numba(n: int, parallel: bool) -> Case:
    from numba import float32 as f32
    from numba import prange

    @njit()
    def normal(d):
        k = f32(1.0) / (f32(1.0) + f32(0.2316419) * abs(d))
        series = k * (f32(A1) + k * (f32(A2) + k * (f32(A3) + k * (f32(A4) + k * f32(A5)))))
        tail = f32(0.39894228) * np.exp(f32(-0.5) * d * d) * series
        return f32(1.0) - tail if d > 0 else tail

    @njit(parallel)
    def price(spot, strike, years, is_call, out):
        for i in prange(len(out)):
            s, x, t = spot[i], strike[i], years[i]
            sign = f32(1.0) if is_call[i] else f32(-1.0)
            if t <= 0:
                out[i] = max(sign * (s - x), f32(0.0))
            else:
                spread = f32(SIGMA) * np.sqrt(t)
                d = (np.log(s / x) + f32(RATE + 0.5 * SIGMA * SIGMA) * t) / spread
                out[i] = sign * (s * normal(sign * d) - x * np.exp(f32(-RATE) * t) * normal(sign * (d - spread)))

    return calling(price, *make_options(n))


def with_warp(n: int) -> Case:
    import warp as wp

    floats = wp.array(dtype=float)

    @wp.func
    def normal(d: float):
        k = 1.0 / (1.0 + 0.2316419 * wp.abs(d))
        tail = 0.39894228 * wp.exp(-0.5 * d * d) * k * (A1 + k * (A2 + k * (A3 + k * (A4 + k * A5))))
        return wp.where(d > 0.0, 1.0 - tail, tail)

    @wp.kernel(module="unique")
    def price(spot: floats, strike: floats, years: floats, is_call: wp.array(dtype=int), out: floats):
        i = wp.tid()
        s, x, t = spot[i], strike[i], years[i]
        sign = wp.where(is_call[i] != 0, 1.0, -1.0)
        if t <= 0.0:
            out[i] = wp.max(sign * (s - x), 0.0)
        else:
            spread = SIGMA * wp.sqrt(t)
            d = (wp.log(s / x) + (RATE + 0.5 * SIGMA * SIGMA) * t) / spread
            out[i] = sign * (s * normal(sign * d) - x * wp.exp(-RATE * t) * normal(sign * (d - spread)))

    return launching(price, n, *make_options(n))


WORKLOAD = Workload(
    kind=Kind.COMPUTE,
    sizes={"small": 1 << 12, "large": 1 << 20},
    unit="{n} options",
    tolerance=Tolerance(1e-5),
    quadrants=with_quadrants,
    numba=with_numba,
    warp=with_warp,
)
