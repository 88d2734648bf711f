#!/usr/bin/env bash
# Runs a one-node SLURM until it is killed. Start it in private mount, network, host-name and process namespaces:
# then it listens on a loopback of its own, and its files and processes vanish with it.
set -euo pipefail
state=$1 proctrack=$2
hostname localhost
ip link set lo up
# SLURM resolves no name on a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
for folder in /etc/slurm /etc/munge /run /var/lib/munge /var/log/munge; do mount -t tmpfs -o mode=755 tmpfs "$folder"; done
mkdir -p /run/munge "$state/controller" "$state/node"

cat > /etc/slurm/slurm.conf <<CONF
ClusterName=seedbed
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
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
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=16000 Gres=gpu:1
PartitionName=main Nodes=localhost Default=YES State=UP
CONF
echo "Name=gpu File=/dev/null" > /etc/slurm/gres.conf
printf 'CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n' > /etc/slurm/cgroup.conf

mungekey --create
munged --force
slurmctld -c
slurmd
until [ "$(sinfo --noheader --format %t 2> /dev/null)" = idle ]; do sleep 0.3; done
echo ready
# As process 1, this shell reaps the daemons' children.
while true; do sleep 3600 & wait $!; done
