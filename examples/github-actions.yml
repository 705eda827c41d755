# Save as .github/workflows/upgrade-gate.yml. Set the repository variable GVSS_GIT_URL to your copy of gvss.
name: Upgrade gate
on: pull_request

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install gvss
        run: pip install "git+$GVSS_GIT_URL"
        env:
          GVSS_GIT_URL: ${{ vars.GVSS_GIT_URL }}
      # Run your prompt suite here, and write results/baseline.jsonl and results/candidate.jsonl.
      - name: Gate
        run: >
          gvss drift-test --baseline results/baseline.jsonl --candidate results/candidate.jsonl
          --summary "$GITHUB_STEP_SUMMARY" --out gvss-results
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: gvss-results
          path: gvss-results
