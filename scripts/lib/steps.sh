# Runs commands as steps that are timed, and of which a failed one does not stop the others.
# shellcheck shell=bash

steps=$(mktemp -d)
trap 'rm -rf "$steps"' EXIT

# step COMMAND...: runs it, and notes its outcome, its time and its CPU time for `report`.
step() {
    local outcome=ok TIMEFORMAT='%0R %0U %0S' times=$steps/$BASHPID.time real user system
    echo "==> $*"
    { time "$@" 2>&3 || outcome=FAILED; } 3>&2 2>"$times"
    read -r real user system <"$times"
    printf '%6s  %6s  %-6s  %s\n' "$(minutes "$real")" "$(minutes $((user + system)))" "$outcome" "$*" >>"$steps/report"
    [ $outcome = ok ]
}

minutes() { printf '%d:%02d' $(($1 / 60)) $(($1 % 60)); }

# in_background COMMAND...: starts it beside what follows. Its output is printed in one piece, when it has ended.
in_background() {
    (
        log=$steps/$BASHPID.log
        "$@" >"$log" 2>&1 || true
        flock "$steps" cat "$log"
    ) &
}

# report: waits for what runs in the background, lists the steps, and fails if one of them did.
report() {
    wait
    printf '\n%6s  %6s\n' time CPU
    cat "$steps/report"
    printf '%6s  in all\n' "$(minutes $SECONDS)"
    ! grep -q ' FAILED ' "$steps/report"
}
