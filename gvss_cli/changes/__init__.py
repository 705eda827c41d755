"""Changes over time that came with no new version. stats/scan.py has the test, and `--method` does not apply to it.

Rewards are scanned in each cell, and in all cells together at a fixed mix. A suite's prompts are measured against their
own means, and a unit counts once in each day and cell. The margin is taken at the cell's earlier mean. Records with no
time are left out of a scan, and the dated ones are still tested. A change that is still in force counts as lasting,
even on its first day.

For a diagnostic model (diagnostics/silent_changes.py), each category of each row is a series. So a new kind of report,
or a new version, changes each series' share of the error level. Where fixtures return, a change must also hold with
each counted once. `stale` compares a model with the later records since their last change. A model from another store
counts as one day, and its later records are those dated after its last, with all undated ones.
"""
