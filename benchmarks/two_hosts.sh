#!/usr/bin/env bash
# Trains CartPole with PPO and with IMPALA across two network namespaces, each with its own
# working folder. Needs root, iproute2, and the MPICH launcher that `make test` installs.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
bin=${BIN:-$root/.venv/bin}
work=$(mktemp -d)
net=a3c-$$
trap 'ip netns del $net-1; ip netns del $net-2; rm -rf "$work"' EXIT

ip netns add $net-1
ip netns add $net-2
ip link add wire netns $net-1 type veth peer name wire netns $net-2
for host in 1 2; do
    ip -n $net-$host address add 10.77.0.$host/24 dev wire
    ip -n $net-$host link set wire up
    ip -n $net-$host link set lo up
    mkdir "$work/$host"
done

# Stands in for ssh: "enter [-x] HOST COMMAND" runs the command in that host's namespace.
cat > "$work/enter" <<END
#!/bin/sh
[ "\$1" = -x ] && shift
host=\${1##*.}
shift
exec ip netns exec $net-\$host sh -c "\$*"
END
chmod +x "$work/enter"

sent() { ip netns exec $net-2 cat /sys/class/net/wire/statistics/tx_bytes; }

for flags in "--algo ppo" "--algo impala --topology actor-learner"; do
    train="$bin/python $root/main.py --env CartPole-v1 --target-reward 475 --max-time 2m $flags"
    before=$(sent)
    # Without these two settings MPICH would notice the common kernel and use shared memory.
    ip netns exec $net-1 env MPIR_CVAR_NOLOCAL=1 FI_PROVIDER=tcp UCX_TLS=tcp,self \
        "$bin/mpiexec" -launcher ssh -launcher-exec "$work/enter" -iface wire \
        -hosts 10.77.0.1,10.77.0.2 -ppn 1 \
        -n 1 -wdir "$work/1" $train : -n 1 -wdir "$work/2" $train | tee "$work/output"
    grep -q "Reached the target" "$work/output"
    echo "Host 2 sent $((($(sent) - before) / 1000)) kB and wrote $(find "$work/2" -type f | wc -l) files."
done
