#!/usr/bin/env bash
# Runs a command as two MPI ranks, each on a host of its own: see hosts.sh.
#
#   scripts/two_hosts.sh [--rate BITS_PER_SECOND] COMMAND...
set -euo pipefail

rate=()
if [[ ${1:?name a command} == --rate ]]; then
  rate=(--rate "$2")
  shift 2
fi
exec "$(dirname "$0")/hosts.sh" 2 "${rate[@]}" mpirun --mca orte_execute_quiet 1 --host host1,host2 -n 2 --bind-to none "$@"
