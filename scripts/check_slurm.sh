#!/usr/bin/env bash
# Run the demo on a real one-node SLURM and locally, and compare the results byte for byte.
# Needs root, and Debian's slurm-wlm, munge and iproute2. The cluster lives in namespaces of its
# own, whose only network is loopback, and ends with this script.
set -euo pipefail
if [ "${1:-}" != inside ]; then
    exec unshare --net --uts --mount --pid --fork --kill-child --mount-proc "$0" inside
fi
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
chmod 755 "$work"
export PATH="$root/.venv/bin:$PATH" HARFLOW_NO_DOWNLOAD=1 HARFLOW_CACHE="$work/cache"

hostname localhost
ip link set lo up
ip addr add 127.0.0.2/8 dev lo  # SLURM resolves no address while 127.0.0.1 is the only one.
mkdir "$work"/{etc,state,spool}
mount --bind "$work/etc" /etc/slurm
mount -t tmpfs tmpfs /run
mkdir /run/munge
cat > /etc/slurm/slurm.conf <<CONF
ClusterName=loopback
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldLogFile=$work/slurmctld.log
SlurmdLogFile=$work/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MinJobAge=86400
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
mungekey --create --keyfile "$work/munge.key"
munged --force --key-file "$work/munge.key" --log-file "$work/munged.log" --seed-file "$work/seed"
slurmctld
slurmd
timeout 60 sh -c 'until sinfo --noheader --format %t | grep -q idle; do sleep 1; done'

for study in cluster local; do harflow init "$work/$study"; done
(
    cd "$work/cluster"
    snakemake --profile profiles/slurm --slurm-status-command squeue --slurm-no-account \
        --slurm-init-seconds-before-status-checks 3 --seconds-between-status-checks 3
)
(cd "$work/local" && HARFLOW_CACHE="$work/local-cache" snakemake --cores all --quiet all)
for directory in results data/derived; do diff -r "$work"/{cluster,local}/"$directory"; done
echo "$(squeue --noheader --states COMPLETED | wc -l) SLURM jobs gave the same bytes as the local run."
cd / && rm -rf "$work"/{cluster,local}
