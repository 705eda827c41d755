# Save as .github/workflows/upgrade-gate.yml. Set the repository variable GVSS_GIT_URL to your copy of gvss.
# The repository has prompts.txt, and a gvss.toml with `current`, `proposed` and `judge` under [models].
name: Upgrade gate
on:
  pull_request:
    paths: [gvss.toml, prompts.txt]
  # A pull request can read main's cache, so this run pays for the current model's pictures once for all of them.
  push:
    branches: [main]
    paths: [gvss.toml, prompts.txt]
permissions:
  contents: read
  pull-requests: write

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install gvss
        run: pip install "gvss[litellm] @ git+$GVSS_GIT_URL"
        env:
          GVSS_GIT_URL: ${{ vars.GVSS_GIT_URL }}
      - uses: actions/cache/restore@v6
        with:
          path: .gvss
          key: gvss-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: gvss-
      - name: Gate
        run: >
          gvss run prompts.txt --model current --model proposed --judge judge --budget 40
          --summary gate.md --html gate.html
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          FAL_AI_API_KEY: ${{ secrets.FAL_AI_API_KEY }}
      # Whatever the verdict, these pictures are paid for.
      - uses: actions/cache/save@v6
        if: always()
        with:
          path: .gvss
          key: gvss-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Post the summary
        if: always() && github.event_name == 'pull_request'
        run: |
          cat gate.md >> "$GITHUB_STEP_SUMMARY"
          gh pr comment "$PULL_REQUEST" --body-file gate.md --edit-last --create-if-none
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: gate
          path: gate.html
