"""Runs vw-estimators, in the peers' own environment. It imports nothing from gvss.

python vw.py log FILE.parquet --always PROVIDER    one policy's value and interval, as JSON
python vw.py serve                                 intervals for the arrays that come on stdin
"""

import argparse
import json
import sys

import numpy as np
from estimators.bandits import cs, ips

ALPHA = 0.05
_CHECK_EVERY = 251


def value_from_log(paths: list[str], provider: str) -> dict[str, object]:
    """The library takes one record at a time, so its users loop."""
    import pyarrow.parquet as pq

    value, interval, n = ips.Estimator(), cs.Interval(), 0
    for path in paths:
        for batch in pq.ParquetFile(path).iter_batches(columns=["provider", "propensity", "reward"]):
            for chosen, propensity, reward in zip(*(column.to_pylist() for column in batch), strict=True):
                if propensity is not None and reward is not None:
                    target = float(chosen == provider)
                    value.add_example(propensity, reward, target)
                    interval.add_example(propensity, reward, target)
                    n += 1
    return {"n": n, "estimate": value.get(), "interval": interval.get(ALPHA)}


def looped_interval(w: np.ndarray, r: np.ndarray) -> list[float]:
    interval = cs.Interval()
    for weight, reward in zip(w.tolist(), r.tolist(), strict=True):
        interval.add_example(1.0, reward, weight)
    return list(interval.get(ALPHA))


def summed_interval(w: np.ndarray, r: np.ndarray) -> list[float]:
    """The library's bound, with its running sums filled in by numpy: looping would take hours."""
    interval = cs.Interval()
    state, seen = interval._impl, np.arange(1, len(w) + 1)
    state.t = len(w)
    state.sumw, state.sumwr = w.sum(), w @ r
    state.sumwsq, state.sumwsqr, state.sumwsqrsq = w @ w, w**2 @ r, w**2 @ r**2
    for side, values in (("low", w * r), ("high", w * (1 - r))):
        forecast = (values.cumsum() - values + 0.5) / seen
        setattr(state, f"sumwrxhat{side}", (w * r) @ forecast)
        setattr(state, f"sumwxhat{side}", w @ forecast)
        setattr(state, f"sumxhat{side}sq", forecast @ forecast)
    return list(interval.get(ALPHA))


def serve() -> None:
    """A request is a line with n, then n weights and n rewards as doubles. The reply is a line of JSON."""
    for number, line in enumerate(sys.stdin.buffer):
        w, r = np.frombuffer(sys.stdin.buffer.read(16 * int(line))).reshape(2, -1)
        bounds = summed_interval(w, r)
        if number % _CHECK_EVERY == 0:
            np.testing.assert_allclose(bounds, looped_interval(w, r), atol=1e-8)
        print(json.dumps(bounds), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    modes = parser.add_subparsers(dest="mode", required=True)
    modes.add_parser("serve")
    log = modes.add_parser("log")
    log.add_argument("files", nargs="+", help="Parquet, with provider, propensity and reward")
    log.add_argument("--always", required=True, metavar="PROVIDER", help="the policy's one provider")
    arguments = parser.parse_args()
    if arguments.mode == "serve":
        serve()
    else:
        print(json.dumps(value_from_log(arguments.files, arguments.always)))


if __name__ == "__main__":
    main()
