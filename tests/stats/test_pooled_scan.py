import numpy as np

from gvss_cli.stats.histogram import Histogram, Sample
from gvss_cli.stats.regimes import find_pooled_change

MEANS = np.linspace(0.3, 0.9, 12)


def days(rng, means, traffic):
    counts = rng.poisson(traffic)
    return Sample.known(Histogram.binary(rng.binomial(counts, means), counts))


def test_a_drifting_mix_raises_few_alarms_in_a_year():
    rng = np.random.default_rng(0)
    traffic = np.linspace(np.arange(1, 13), np.arange(12, 0, -1), 365) * 3
    alarms = [find_pooled_change(days(rng, MEANS, traffic), 0.05) for _ in range(100)]
    assert np.mean([alarm is not None for alarm in alarms]) <= 0.05


def test_a_rise_is_found_at_its_day():
    means = MEANS + 0.08 * (np.arange(40) >= 25)[:, None]
    change = find_pooled_change(
        days(np.random.default_rng(1), means, np.full((40, 12), 100)),
        0.05,
        lambda change, _: abs(change) > 0.05,
    )
    assert change.start == 25 and change.first_alarm <= 30 and 0.05 < change.differences[0] < 0.11


def test_empty_and_short_histories_raise_none():
    for count in (1, 2, 5):
        assert find_pooled_change(Sample.known(Histogram.binary(np.zeros((count, 3)), 0)), 0.05) is None
