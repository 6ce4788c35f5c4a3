# Include this in .gitlab-ci.yml, and set DAVIT_IMAGE to an image that has davit and git.
davit-review:
  image: $DAVIT_IMAGE
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    - set -- --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --all-environments
    - if [ "$CI_MERGE_REQUEST_SOURCE_PROJECT_ID" != "$CI_MERGE_REQUEST_PROJECT_ID" ]; then set -- "$@" --untrusted; fi
    - davit diff "$@" --output markdown > review.md
    - davit --color diff "$@"
  artifacts:
    when: always
    expose_as: davit review
    paths: [review.md]
