#!/usr/bin/env bash
# Runs a private Slurm on loopback until it gets SIGTERM: two nodes of two CPUs, with all its files in DIR.
# Jobs in the partition "urgent" pre-empt those in "normal" (the default) and, after a grace time, in "graceful".
# Usage: tests/start_slurm.sh DIR PORT PORT PORT, then export SLURM_CONF=DIR/slurm.conf
set -euo pipefail

# The daemons bind to the address of the host's name, and anyone who reaches them can run commands.
address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 { print $1 }')
if [[ $address != 127.* ]]; then
  echo "Error: $(hostname) resolves to $address. A private Slurm needs it on loopback, in /etc/hosts." >&2
  exit 1
fi

dir=$1
mkdir -p "$dir/state" "$dir/n1" "$dir/n2"
export SLURM_CONF=$dir/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)($address)
SlurmctldPort=$2
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/%n.pid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
MessageTimeout=5
KillWait=10
NodeName=n1 NodeHostname=localhost NodeAddr=$address Port=$3 CPUs=2 RealMemory=8000
NodeName=n2 NodeHostname=localhost NodeAddr=$address Port=$4 CPUs=2 RealMemory=8000
PartitionName=normal Nodes=n1,n2 PriorityTier=1 Default=YES
PartitionName=graceful Nodes=n1,n2 PriorityTier=1 GraceTime=20
PartitionName=urgent Nodes=n1,n2 PriorityTier=2
END

daemons=()
trap 'kill "${daemons[@]}"; wait' EXIT
slurmctld -D &
daemons+=($!)
for node in n1 n2; do
  slurmd -D -N "$node" &
  daemons+=($!)
done
wait
