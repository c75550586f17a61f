# shellcheck shell=bash
# Runs checks one after another, goes on past failures, and adds up their results.
passed=0 failed=0 skipped=0 failures=()
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Prints how many tests passed, failed and were skipped in a log.
# The counts come from its closing line, or else from Cargo's summaries.
counts_in() {
  awk '/^test result:/ { p += $4; f += $6; s += $8 }
       { last = $0 }
       END { if (last ~ /^[0-9]+ passed, [0-9]+ failed/) {
               split(last, w, " "); p = w[1]; f = w[3]; s = w[5]
             }
             print p + 0, f + 0, s + 0 }' "$1"
}

# tally NAME STATUS LOG: a check that counts no tests of its own counts as one.
tally() {
  local p f s
  read -r p f s < <(counts_in "$3")
  if [ "$2" != 0 ] && [ "$f" = 0 ]; then f=1; fi
  if [ $((p + f + s)) = 0 ]; then p=1; fi
  if [ "$f" != 0 ]; then failures+=("$1"); fi
  passed=$((passed + p)) failed=$((failed + f)) skipped=$((skipped + s))
}

# step NAME COMMAND...
step() {
  local name=$1 start=$SECONDS status
  shift
  echo "==> $name"
  # Not `|| status=`, which would turn off errexit inside a shell function.
  set +e
  (set -e; "$@") 2>&1 | tee "$scratch/step.log"
  status=${PIPESTATUS[0]}
  set -e
  tally "$name" "$status" "$scratch/step.log"
  echo "<== $name: $([ "$status" = 0 ] && echo ok || echo FAILED), $((SECONDS - start)) s"
}

# skip NAME REASON
skip() {
  echo "==> $1: skipped. $2"
  skipped=$((skipped + 1))
}

finish() {
  if [ "$failed" != 0 ]; then printf 'Failed: %s\n' "${failures[@]}"; fi
  echo "$passed passed, $failed failed$([ "$skipped" = 0 ] || echo ", $skipped skipped")"
  [ "$failed" = 0 ]
}

# within SECONDS COMMAND...: sends QUIT first, on which a JVM prints its threads.
within() {
  if have timeout; then timeout --verbose --signal QUIT --kill-after 5 "$@"; else "${@:2}"; fi
}

# prints TEXT COMMAND...: the command succeeds and one of its lines is TEXT.
prints() {
  local output status=0
  output=$("${@:2}" 2>&1) || status=$?
  if [ $status = 0 ] && grep -qxF -- "$1" <<<"$output"; then return; fi
  say "$output"
  die "Expected status 0 and the line \"$1\"; the status was $status."
}

# refuses PATTERN COMMAND...: the command fails with a message that matches.
refuses() {
  local output
  if ! output=$("${@:2}" 2>&1) && grep -q -- "$1" <<<"$output"; then return; fi
  say "$output"
  die "Expected a failure that matches \"$1\"."
}
