"""Large simulated stores, drawn in SQL so that making them takes little time or memory."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import Cost, duckdb, gvss
from gvss_cli.store.data_files import path_of
from gvss_cli.store.snapshot import read_snapshot

DAYS = 30
EXPLORATION = 0.1


@dataclass(frozen=True)
class Traffic:
    """Zipf-like cells, an epsilon-greedy router and graded rewards. Provider p0 is upgraded on day 20."""

    records: int
    cells: int = 24
    providers: int = 8
    # In place of that upgrade, the share of p0's requests that its new version serves throughout.
    canary: float = 0

    def requests(self, start: int = 0, stop: int | None = None, *, scored: bool = True) -> str:
        is_new, share = f"i >= {self.records * 2 // 3}", "1"
        if self.canary:
            is_new = f"{_uniform('i, 7')} < {self.canary}"
            share = f"CASE WHEN chosen > 0 THEN 1 WHEN {is_new} THEN {self.canary} ELSE {1 - self.canary} END"
        return f"""
            SELECT 'req-' || i AS id,
                   TIMESTAMP '2026-01-01' + to_milliseconds((i / {self.records} * {DAYS} * 86400e3)::BIGINT) AS time,
                   'cell-' || cell AS task_cell, 'p' || chosen AS provider,
                   CASE WHEN chosen = 0 AND {is_new} THEN '2' ELSE '1' END AS provider_version,
                   ({EXPLORATION / self.providers} + {1 - EXPLORATION} * (chosen = cell % {self.providers})::INT)
                       * {share} AS propensity,
                   {f"{_reward('cell, chosen', 'i')} AS reward," * scored}
                   0.01 * (1 + chosen % 5)::DOUBLE AS cost, round(2 + 8 * {_uniform("i, 5")}, 2) AS latency
            FROM (
                SELECT i, floor(pow({self.cells + 1}, {_uniform("i, 1")}))::INT - 1 AS cell,
                       CASE WHEN {_uniform("i, 2")} < {EXPLORATION} THEN floor({self.providers} * {_uniform("i, 6")})
                            ELSE cell % {self.providers} END::INT AS chosen
                FROM range({start}, {stop or self.records}) numbers(i)
            )"""

    def outcomes(self) -> str:
        """A late score for one request in ten."""
        return f"""SELECT id AS routing_id, reward FROM ({self.requests()}) WHERE hash(id) % 10 = 0"""

    def jobs(self, step: str) -> str:
        """Two records a job. `step` is attempt or stage."""
        return f"""SELECT * REPLACE ('cell-' || job % {self.cells} AS task_cell), 'job-' || job AS lineage_id
                   FROM (SELECT *, id[5:]::INT // 2 AS job, 1 + id[5:]::INT % 2 AS {step} FROM ({self.requests()}))"""

    def suite(self, prompts: int) -> str:
        return f"""
            SELECT 'prompt-' || i AS prompt_id, 'cell-' || i % {self.cells} AS task_cell, 'p0' AS provider,
                   version::VARCHAR AS provider_version, 'suite' AS traffic,
                   {_reward(f"i % {self.cells}, 0", "i, version, copy")} AS reward
            FROM range({prompts}) numbers(i), range(1, 3) versions(version),
                 range({max(self.records // prompts // 2, 1)}) copies(copy)"""


def ingest(query: str, store: Path) -> Cost:
    file = store.with_suffix(".parquet")
    duckdb(f"COPY ({query}) TO '{file}'")
    cost = gvss("ingest", file, "--store", store)
    file.unlink()
    return cost


def routing_files(store: Path) -> list[str]:
    return [str(path_of(store, file.name)) for file in read_snapshot(store).files_of("routing")]


def floor_scan(store: Path) -> Cost:
    """The least that any answer could cost: a bare DuckDB process, and one grouped scan of the same files."""
    return duckdb(f"""SELECT task_cell, provider, provider_version, count(*), sum(reward), sum(reward / propensity)
                      FROM read_parquet({routing_files(store)}) GROUP BY ALL""")


def _uniform(seed: str) -> str:
    return f"(hash(hash({seed})) % 1000000 / 1e6)"


def _reward(pair: str, record: str) -> str:
    noise = f"({_uniform(f'{record}, 3')} + {_uniform(f'{record}, 4')} - 1)"
    return f"round(0.4 + 0.3 * {_uniform(pair)} + 0.3 * {noise}, 3)"
