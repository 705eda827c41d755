"""A gate as a Python script. Its scores are made up; yours would come from files or data frames."""

import sys
from datetime import timedelta
from tempfile import TemporaryDirectory

import gvss


def run_suite(version: str, score: float) -> list[dict[str, object]]:
    served = {"provider": "flux", "provider_version": version, "traffic": "suite"}
    return [{**served, "prompt_id": f"prompt-{index}", "reward": score} for index in range(200)]


def describe(result: gvss.DriftTestResult) -> str:
    return f"{result.verdict}: {result.reward_comparisons[0].reason}"


def main() -> int:
    old, new = run_suite("1.9", 0.8), run_suite("1.10", 0.82)
    print(describe(gvss.compare(baseline=old, candidate=new, margin="5%")))

    with TemporaryDirectory() as folder:
        store = gvss.open(folder)
        added: int = store.ingest(old, new).added
        print(f"Stored {added} records, and fitted {len(store.fit('capability').models)} models.")
        print([model.status for model in store.stale(max_age=timedelta(days=30)).models])
        try:
            result = store.drift_test("flux@1.9", "flux@1.10", margin=0.03, critical=["all"])
        except gvss.NoEvidenceError as error:
            print(error.message)
            return error.exit_code
    print(describe(result))
    return result.exit_code


if __name__ == "__main__":
    sys.exit(main())
