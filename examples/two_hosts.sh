#!/bin/sh
# Train examples/data_parallel.py across two hosts, and check it against one process.
#
#     examples/two_hosts.sh [RANKS_ON_EACH]
#
# The hosts are network namespaces with a virtual cable between them, each with its own name and
# shared memory. They need Linux with user namespaces, `unshare`, `nsenter` and `ip`, but not root,
# and they end with the script. `sampan` must be on the PATH.
set -eu
PATH="$PATH:/usr/sbin:/sbin"
ranks=${1:-1}
script="$(cd "$(dirname "$0")" && pwd)/data_parallel.py"

if [ -z "${IS_HOST_A:-}" ]; then
    IS_HOST_A=1 exec unshare --user --map-root-user --net --uts --ipc --mount sh "$0" "$ranks"
fi

work=$(mktemp -d)
unshare --net --uts --ipc --mount sh -c ': > "$0/ready"; exec sleep 3600' "$work" &
holder=$!
trap 'kill $holder ${second:-} 2>/dev/null || true; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
until [ -e "$work/ready" ]; do kill -0 $holder; sleep 0.05; done
on_b="nsenter --target $holder --net --uts --ipc --mount --wd=$work"

ip link add cable type veth peer name cable netns $holder
set_up='hostname $0 && mount -t tmpfs tmpfs /dev/shm && mount -t sysfs sysfs /sys &&
    ip address add $1/24 dev cable && ip link set cable up && ip link set lo up'
sh -c "$set_up" host-a 10.77.0.1
$on_b sh -c "$set_up" host-b 10.77.0.2

# The carrier comes up to a second later, and MPI passes over a link that has none.
await_link='for _ in $(seq 200); do
    [ "$(cat /sys/class/net/cable/operstate)" = up ] && exit; sleep 0.05
done; echo "the cable has no carrier" >&2; exit 1'
sh -c "$await_link"
$on_b sh -c "$await_link"

set -- sampan run -m paddle.distributed.launch --ips 10.77.0.1,10.77.0.2 \
    --nproc_per_node "$ranks" --log_dir "$work/log" "$script"

$on_b "$@" &
second=$!
"$@" > "$work/together"
wait $second
sampan run "$script" > "$work/alone"

echo "On two hosts:" && cat "$work/together"
echo "In one process:" && cat "$work/alone"
echo "Host B sent $(cat /sys/class/net/cable/statistics/rx_bytes) bytes to host A."
paste "$work/together" "$work/alone" |
    awk '{ d = $4 - $8; if (NF != 8 || d > 2e-4 || d < -2e-4) bad = 1 } END { exit bad || !NR }'
echo "The losses agree."
