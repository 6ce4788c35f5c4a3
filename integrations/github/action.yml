name: davit review
description: Shows what a pull request changes in a helmfile's releases, as one comment that is kept up to date.

inputs:
  base:
    description: The ref to compare with. The checkout must hold its history.
    default: ${{ github.event.pull_request.base.sha }}
  args:
    description: Further arguments for `davit diff`, split at white space.
    default: --all-environments
  working-directory:
    description: The folder of the helmfile.
    default: .
  untrusted:
    description: Whether to pass --untrusted. By default, it is passed for a pull request from a fork.
    default: ${{ github.event.pull_request.head.repo.full_name != github.repository }}
  key:
    description: Tells apart the comments of several reviews on one pull request.
    default: review
  token:
    description: A token that may write comments. davit itself never gets it.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Review
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ inputs.base }}
        ARGS: ${{ inputs.args }}
        UNTRUSTED: ${{ inputs.untrusted }}
      run: |
        read -r -d '' -a args <<<"$ARGS" || true
        if [ "$UNTRUSTED" != false ]; then args+=(--untrusted); fi
        status=0
        davit diff --base "$BASE" --output markdown "${args[@]}" >"$RUNNER_TEMP/davit-review.md" || status=$?
        if [ ! -s "$RUNNER_TEMP/davit-review.md" ]; then
          echo "### The review failed. The job's log says why." >"$RUNNER_TEMP/davit-review.md"
        fi
        cat "$RUNNER_TEMP/davit-review.md" >>"$GITHUB_STEP_SUMMARY"
        exit "$status"
    - name: Comment
      if: ${{ !cancelled() && github.event.pull_request.number }}
      shell: bash
      env:
        KEY: ${{ inputs.key }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        TOKEN: ${{ inputs.token }}
      run: python3 -I "$GITHUB_ACTION_PATH/comment.py" "$RUNNER_TEMP/davit-review.md"
