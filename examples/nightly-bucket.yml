# Save as .github/workflows/nightly.yml. The runner keeps nothing: the logs, the store and the policy are in a bucket.
# Set the repository variables GVSS_GIT_URL (your copy of gvss) and GVSS_BUCKET (such as s3://acme-images/gvss).
name: Nightly check
on:
  schedule:
    - cron: "15 3 * * *"

jobs:
  check:
    runs-on: ubuntu-latest
    env:
      BUCKET: ${{ vars.GVSS_BUCKET }}
      GVSS_STORE: ${{ vars.GVSS_BUCKET }}/store
      GVSS_WEBHOOK: ${{ secrets.SLACK_WEBHOOK }}
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      AWS_REGION: us-east-1
    steps:
      # For gvss.toml, if you have one.
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install gvss
        run: pip install "gvss[cloud] @ git+$GVSS_GIT_URL"
        env:
          GVSS_GIT_URL: ${{ vars.GVSS_GIT_URL }}
      - name: Ingest
        run: gvss ingest "$BUCKET/logs" --growing --quarantine
      # Each command fetches every file of the store, so each night's small ones are merged, and the old ones deleted.
      - name: Tidy
        run: gvss compact && gvss purge
      # A change fails the job, and posts to Slack, until the refit below has taken it in.
      - name: Scan
        run: gvss drift-test --scan --since-fit --summary "$GITHUB_STEP_SUMMARY"
      # If the new policy is not proven good enough, the old one stays, and this step fails each night until one is.
      - name: Refit
        if: ${{ !cancelled() }}
        run: gvss fit policy --publish "$BUCKET/policy.json" --require-gain -0.05
