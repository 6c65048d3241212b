#!/usr/bin/env bash
# Run the generated batch script on a real two-node SLURM cluster, through a requeue at the time limit.
# Usage: slurm.sh OUTPUT_DIRECTORY
# Requires root, flexray on the PATH, and Debian's slurm-wlm, munge and iproute2. Everything runs in a network
# namespace that has only the loopback interface.
set -euo pipefail
if [[ -z ${FLEXRAY_IN_NAMESPACE:-} ]]; then FLEXRAY_IN_NAMESPACE=yes exec unshare --net "$0" "$@"; fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo # SLURM resolves nothing unless there is a second address

examples_directory=$(realpath "$(dirname "$0")/../examples")
mkdir -p "$1"/{state,spool-n1,spool-n2}
cd "$1"
export SLURM_CONF=$PWD/slurm.conf
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket,cred_expire=10
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool-%n
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=1 RealMemory=8000
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=1 RealMemory=8000
PartitionName=test Nodes=n1,n2 Default=YES
END

daemon_pids=()
trap 'scancel --user=root || true; kill "${daemon_pids[@]}"' EXIT
start_daemon() {
    "$@" >>daemons.log 2>&1 &
    daemon_pids+=($!)
    sleep 1
}
(umask 077 && head -c 64 /dev/urandom >munge.key)
start_daemon munged --foreground --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed"
start_daemon slurmctld -D
start_daemon slurmd -D -N n1
start_daemon slurmd -D -N n2

flexray slurm "$examples_directory/demo.toml" --nodes 2 --cpus 1 --time 2 --seed 1 \
    --effective-samples "${SAMPLES:-200000}" --outdir run --output job.sbatch
job_id=$(sbatch --parsable job.sbatch)
while [[ -n $(squeue --noheader --jobs="$job_id") ]]; do sleep 2; done
cat "slurm-$job_id.out"
scontrol show job "$job_id" | grep -oE '(JobState|Restarts|ExitCode|NumNodes)=[^ ]*' | tee outcome
grep -q JobState=COMPLETED outcome && grep -q 'Restarts=[1-9]' outcome
