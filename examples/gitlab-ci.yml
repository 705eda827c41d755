# Add to .gitlab-ci.yml. Set the CI variable GVSS_GIT_URL to your copy of gvss.
# An earlier job runs your prompt suite, and leaves results/baseline.jsonl and results/candidate.jsonl.
upgrade-gate:
  image: python:3.12
  before_script:
    - pip install "git+$GVSS_GIT_URL"
  script:
    - gvss drift-test --baseline results/baseline.jsonl --candidate results/candidate.jsonl --junit gvss.xml
  # An inconclusive gate shows as a warning. Remove this to make it block the merge.
  allow_failure:
    exit_codes: 3
  artifacts:
    when: always
    reports:
      junit: gvss.xml
