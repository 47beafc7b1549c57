#!/usr/bin/env bash
# launch loses hosts, and still ends on the bits of an unbroken run. Usage: launch_test.sh LOCKSTEP STORY, where the
# story is one of the functions at the end.
set -euo pipefail
lockstep=$(realpath "$1")
story=$2
source_dir=$(realpath "$(dirname "$0")/../..")
hosts=$source_dir/scripts/hosts.sh
# shellcheck source=tests/support/small_run.sh
source "$source_dir/tests/support/small_run.sh"

if (($# == 2)); then
  folder=$(mktemp -d)
  trap 'cat "$folder/log" 2>/dev/null; rm -rf "$folder"' EXIT
  # Slow links keep the run from ending before its story does, however the cores are shared.
  "$hosts" 4 --rate 100000000 "$0" "$lockstep" "$story" "$folder"
  exit
fi
cd "$3"

start() {
  "$lockstep" launch run.toml --set output.dir=run --set checkpoint.every=4 --set train.timeout_s=5 \
    --set parallel.zero=1 "$@" >result 2>log &
  launch=$!
}

has_ended() { ! kill -0 "$launch" 2>/dev/null; }

# Whether the newest attempt is on these hosts, and has a checkpoint of its own.
has_saved_on() {
  has_ended && fail "launch ended before it had saved on $1"
  local line began=0 newest
  line=$(grep -E '^launch +[0-9]+ ranks? on ' log | tail -n 1)
  [[ $(grep -oP 'host\K\d' <<<"$line" | xargs) == "$1" ]] || return
  [[ $line =~ after\ step\ ([0-9]+) ]] && began=${BASH_REMATCH[1]}
  newest=$(find run/checkpoints -maxdepth 1 -name 'step-*' 2>/dev/null | sort | tail -n 1)
  [[ -n $newest ]] && ((10#${newest##*-} > began))
}

kill_host() {
  "$hosts" --signal KILL "$1"
  "$hosts" --cut "$1"
}

cut_off_and_freeze() {
  "$hosts" --cut "$1"
  "$hosts" --signal STOP "$1"
}

# running PROGRAM ID...: prints those of the processes that run it.
running() {
  local id program=$1
  shift
  for id in "$@"; do
    [[ ! /proc/$id/exe -ef $program ]] || echo "$id"
  done
}

# shellcheck disable=SC2046
has_no_rank() { [[ -z $(running "$lockstep" $(ip netns pids "$1")) ]]; }

# thaw HOST...: their ranks go on from where they were, and must come to an end by themselves.
thaw() {
  local host
  for host in "$@"; do
    if has_no_rank "$host"; then fail "no rank was left alive on $host"; fi
    "$hosts" --signal CONT "$host"
  done
  for host in "$@"; do await has_no_rank "$host"; done
}

finish() {
  await has_ended
  wait "$launch" || fail "launch exited with $?"
  grep -E "^goodput [0-9.]+%: $(wc -l <run/metrics.jsonl) steps took .* restarts?, .* lost" result ||
    fail "there is no goodput for all the steps"
}

contents() { find run -printf '%p %i %s %T@\n' | sort; }

with_a_spare() {
  write_run 100
  start --hosts host1,host2,host3 --spares host4
  await has_saved_on "1 2 3"
  kill_host host2
  await has_saved_on "1 3 4"
  cut_off_and_freeze host1
  await has_saved_on "3 4"
  thaw host1
  finish
  [[ $(ranks_of run) == "3 2" ]] || fail "the steps were taken by $(ranks_of run) ranks"
  expect_unbroken_bits run
}

without_a_spare() {
  write_run 100
  start --hosts host1,host2,host3
  await has_saved_on "1 2 3"
  kill_host host1
  await has_saved_on "2 3"
  # The next restart, here for a rank that crashes, finds the host back.
  "$hosts" --mend host1
  "$hosts" --signal KILL host3
  await has_saved_on "1 2 3"
  kill_host host2
  await has_saved_on "1 3"
  # Its rank lives on, sees the run's folder, and takes the other for lost.
  "$hosts" --cut host3
  finish
  [[ $(ranks_of run) == "3 2 3 2 1" ]] || fail "the steps were taken by $(ranks_of run) ranks"
  expect_unbroken_bits run
}

# These ranks have lost only mpirun, so once they thaw nothing but the folder stops them from training and saving.
with_ranks_that_outlive_their_attempt() {
  write_run 60
  start --hosts host1,host2 --spares host3
  await has_saved_on "1 2"
  for number in 1 2; do
    "$hosts" --signal STOP "host$number"
    ip route add unreachable "10.77.0.$number"
    ip -netns "host$number" route add unreachable 10.77.0.254
  done
  local processes=(/proc/[0-9]*) # Only this test's are there.
  # The mpirun of Open MPI 5 turns into prterun.
  kill -KILL "$(running "$(command -v prterun || command -v mpirun)" "${processes[@]#/proc/}")"
  finish
  [[ $(ranks_of run) == "2 1" ]] || fail "the steps were taken by $(ranks_of run) ranks"
  contents >before
  thaw host1 host2
  contents | diff before -
  expect_unbroken_bits run
}

"$story"
