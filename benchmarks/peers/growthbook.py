"""GrowthBook's sequential test. Reads each log's two samples as JSON, and writes the lower bound of each difference."""

import json
import sys

from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import SampleMeanStatistic


def lower_bound(samples: list[list[float]]) -> float:
    old, new = (
        SampleMeanStatistic(n=len(values), sum=sum(values), sum_squares=sum(value**2 for value in values))
        for values in samples
    )
    return (
        SequentialTwoSidedTTest(old, new, SequentialConfig(difference_type="absolute")).compute_result().ci[0]
    )


if __name__ == "__main__":
    json.dump([lower_bound(samples) for samples in json.load(sys.stdin)], sys.stdout)
