# Add to .gitlab-ci.yml. Set the CI variables GVSS_GIT_URL (your copy of gvss), your vendors' keys, and
# GITLAB_TOKEN (a project access token with the api scope).
# The repository has prompts.txt, and a gvss.toml with `current`, `proposed` and `judge` under [models].
upgrade-gate:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: [gvss.toml, prompts.txt]
  # One job at a time, so that none overwrites the pictures that another has paid for.
  resource_group: gvss
  cache:
    key: gvss
    paths: [.gvss]
    when: always
  before_script:
    - pip install "gvss[litellm] @ git+$GVSS_GIT_URL"
  script:
    - gvss run prompts.txt --model current --model proposed --judge judge --budget 40 --junit gvss.xml --summary gate.md
  after_script:
    - >
      curl --fail --silent --show-error --header "PRIVATE-TOKEN: $GITLAB_TOKEN" --data-urlencode body@gate.md
      "$CI_API_V4_URL/projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
  # An inconclusive gate shows as a warning. Remove this to make it block the merge.
  allow_failure:
    exit_codes: 3
  artifacts:
    when: always
    reports:
      junit: gvss.xml
