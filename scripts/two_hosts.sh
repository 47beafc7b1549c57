#!/usr/bin/env bash
# Runs a command as two MPI ranks, each on a host of its own: network namespaces on a bridge, which talk over TCP
# and share the file system. It needs root, and exits 77 without. All of it is private, and ends with the command.
#
#   scripts/two_hosts.sh [--rate BITS_PER_SECOND] COMMAND...
set -euo pipefail
self=$(realpath "$0")

case ${1:?name a command} in
  --remote-shell) # What mpirun calls in place of ssh.
    host=$2
    shift 2
    exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
    ;;
  --inside) shift ;;
  *)
    unshare --net --mount true 2>/dev/null || { echo "$0: skipped: making network namespaces needs root" >&2 && exit 77; }
    exec unshare --net --mount "$self" --inside "$@"
    ;;
esac

rate=
if [[ $1 == --rate ]]; then
  rate=$2
  shift 2
fi

mkdir -p /run/netns
mount -t tmpfs tmpfs /run/netns
ip link add name switch up type bridge
for number in 1 2; do
  host=host$number
  ip netns add "$host"
  ip link add name "to-$host" up master switch type veth peer name eth0 netns "$host"
  ip -netns "$host" address add "10.77.0.$number/24" dev eth0
  ip -netns "$host" link set eth0 up
  ip -netns "$host" link set lo up
  [[ -z $rate ]] || tc -netns "$host" qdisc add dev eth0 root tbf rate "${rate}bit" burst 256kb latency 100ms
done

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# No exec: the bridge lasts only while a process is in its namespace.
ip netns exec host1 unshare --uts sh -c 'hostname host1; exec "$@"' sh \
  mpirun --quiet --host host1,host2 -n 2 --bind-to none --mca plm_rsh_agent "$self --remote-shell" \
  --mca pml ob1 --mca btl tcp,self "$@"
