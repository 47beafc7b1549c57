#!/usr/bin/env bash
# Runs a command beside COUNT hosts, host1, host2, ..., which mpirun reaches as if by ssh: network namespaces on a
# bridge, which talk over TCP and share the file system. It needs root, and exits 77 without. All of it is private,
# and ends with the command.
#
#   scripts/hosts.sh COUNT [--rate BITS_PER_SECOND] COMMAND...
#
# The command may call:
#
#   scripts/hosts.sh --cut HOST | --mend HOST     takes its link down, or up
#   scripts/hosts.sh --signal SIGNAL HOST         signals all its processes
set -euo pipefail
self=$(realpath "$0")

case ${1:?give the number of hosts and a command} in
  --remote-shell) # What mpirun calls in place of ssh. As under sshd, only the command line gets there.
    host=$2
    shift 2
    if [[ $(ip -brief link show "to-$host") != *LOWER_UP* ]] || ! ip route get "10.77.0.${host#host}" &>/dev/null; then
      echo "no route to $host" >&2
      exit 255
    fi
    exec setsid --fork --wait ip netns exec "$host" unshare --uts \
      env -i "PATH=$PATH" "HOME=$HOME" "ASAN_OPTIONS=${ASAN_OPTIONS-}" "TMPDIR=$(mktemp -d -p /dev/shm)" \
      sh -c "hostname $host; cd; $*"
    ;;
  --cut) exec ip link set "to-$2" down ;;
  --mend) exec ip link set "to-$2" up ;;
  --signal)
    for id in $(ip netns pids "$3"); do kill -s "$2" "$id" 2>/dev/null || true; done
    exit
    ;;
  --inside) shift ;;
  *)
    private=(unshare --net --pid --mount-proc --kill-child)
    "${private[@]}" true 2>/dev/null || { echo "$0: skipped: making namespaces needs root" >&2 && exit 77; }
    exec "${private[@]}" "$self" --inside "$@"
    ;;
esac

count=$1
shift
rate=
if [[ $1 == --rate ]]; then
  rate=$2
  shift 2
fi

mkdir -p /run/netns
mount -t tmpfs tmpfs /run/netns
mount -t tmpfs tmpfs /dev/shm
ip link set lo up
ip link add name switch address 02:00:00:00:00:fe up type bridge
ip address add 10.77.0.254/24 dev switch
for number in $(seq "$count"); do
  host=host$number
  ip netns add "$host"
  ip link add name "to-$host" up master switch type veth peer name eth0 netns "$host"
  ip -netns "$host" address add "10.77.0.$number/24" dev eth0
  ip -netns "$host" link set eth0 up
  ip -netns "$host" link set lo up
  [[ -z $rate ]] || tc -netns "$host" qdisc add dev eth0 root tbf rate "${rate}bit" burst 256kb latency 100ms
done

# This machine's own mpiruns have the same host name, and may have the same process ids.
TMPDIR=$(mktemp -d -p /dev/shm)
export TMPDIR OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self
# By the names of Open MPI 4, and of 5.
export OMPI_MCA_plm_rsh_agent="$self --remote-shell" OMPI_MCA_plm_rsh_no_tree_spawn=1
export PRTE_MCA_plm_ssh_agent="$self --remote-shell" PRTE_MCA_plm_ssh_no_tree_spawn=1
# No exec: this shell is the namespace's first process, which has to reap the orphans.
"$@"
