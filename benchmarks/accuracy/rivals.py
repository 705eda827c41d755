"""The intervals that gvss is compared with, from each request's importance weight w and reward r."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import NormalDist

import numpy as np

from benchmarks.accuracy.world import ALPHA
from benchmarks.peers import vw_command
from gvss_cli.core.results import Interval
from gvss_cli.stats.histogram import Floats

Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_RESAMPLES = 400

Rival = Callable[[Floats, Floats], Interval]


def normal_interval(w: Floats, r: Floats) -> Interval:
    mean, radius = (w * r).mean(), Z * (w * r).std(ddof=1) / np.sqrt(len(w))
    return mean - radius, mean + radius


def bootstrap_interval(w: Floats, r: Floats) -> Interval:
    """Percentiles of resampled means. Values within a fifth of each other are drawn as their mean."""
    bins = (4 * np.log2(1 + 8 * w * r)).astype(int)
    counts, sums = np.bincount(bins), np.bincount(bins, w * r)
    counts, means = counts[counts > 0], sums[counts > 0] / counts[counts > 0]
    drawn = np.random.default_rng(counts).multinomial(len(w), counts / len(w), _RESAMPLES)
    low, high = np.quantile(drawn @ means / len(w), [ALPHA / 2, 1 - ALPHA / 2])
    return low, high


@contextmanager
def vw_sequence() -> Iterator[Rival | None]:
    """vw-estimators' confidence sequence, or None if the peers are not installed."""
    if not (command := vw_command("serve")):
        yield None
        return
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:

        def interval(w: Floats, r: Floats) -> Interval:
            assert peer.stdin and peer.stdout
            peer.stdin.write(b"%d\n" % len(w) + w.tobytes() + r.tobytes())
            peer.stdin.flush()
            low, high = json.loads(peer.stdout.readline())
            return low, high

        yield interval
