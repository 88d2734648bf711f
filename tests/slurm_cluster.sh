#!/usr/bin/env bash
# Runs a SLURM of two nodes until it is killed. Start it in private mount, network, host-name and process namespaces:
# then it listens on a loopback of its own, and its files and processes vanish with it.
set -euo pipefail
state=$1 proctrack=$2
hostname localhost
ip link set lo up
# SLURM resolves no name on a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
for folder in /etc/slurm /etc/munge /run /var/lib/munge /var/log/munge; do mount -t tmpfs -o mode=755 tmpfs "$folder"; done
mkdir -p /run/munge "$state/controller" "$state"/node{1,2}

cat > /etc/slurm/slurm.conf <<CONF
ClusterName=seedbed
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/%n
SlurmdPidFile=$state/%n.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/%n.log
ProctrackType=proctrack/$proctrack
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MinJobAge=600
KillWait=2
ReturnToService=2
MailProg=/bin/true
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=node1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=6821 CPUs=6 RealMemory=16000 Gres=gpu:1
NodeName=node2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=6822 CPUs=6 RealMemory=16000 Gres=gpu:1
PartitionName=main Nodes=node[1-2] Default=YES State=UP PriorityTier=1
PartitionName=urgent Nodes=node[1-2] State=UP PriorityTier=2
CONF
echo "Name=gpu File=/dev/null" > /etc/slurm/gres.conf
printf 'CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n' > /etc/slurm/cgroup.conf

mungekey --create
munged --force
slurmctld -c
slurmd -N node1
slurmd -N node2
until [ "$(sinfo --noheader --partition main --format %t 2> /dev/null)" = idle ]; do sleep 0.3; done
echo ready
# As process 1, this shell reaps the daemons' children.
while true; do sleep 3600 & wait $!; done
