#!/usr/bin/env bash
# Run a generated DAG on a real HTCondor pool of one machine, through a checkpoint, an eviction and a failed case.
# Usage: condor.sh OUTPUT_DIRECTORY, which DAGMan does not allow to be in /tmp.
# Requires root, iproute2, and flexray and HTCondor's programs on the PATH, as from Debian 13's package condor. The pool
# runs as `nobody`, who must be able to read flexray, in a network namespace that has only the loopback interface.
set -euo pipefail
if [[ -z ${FLEXRAY_IN_NAMESPACE:-} ]]; then FLEXRAY_IN_NAMESPACE=yes exec unshare --net "$0" "$@"; fi
if ((EUID == 0)); then
    ip link set lo up
    install -d -o nobody "$1"
    HOME=$(realpath "$1") exec setpriv --reuid=nobody --regid=nogroup --clear-groups "$0" "$@"
fi

examples_directory=$(realpath "$(dirname "$0")/../examples")
mkdir -p "$1"/{log,spool,execute,lock,run}
cd "$1"
export CONDOR_CONFIG=$PWD/condor.conf
cat >condor.conf <<END
RELEASE_DIR = $(dirname "$(dirname "$(command -v condor_submit)")")
LOCAL_DIR = $PWD
LOG = $PWD/log
SPOOL = $PWD/spool
EXECUTE = $PWD/execute
LOCK = $PWD/lock
RUN = $PWD/run
LIBEXEC = \$(RELEASE_DIR)/libexec/condor
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
NO_DNS = true
DEFAULT_DOMAIN_NAME = test
CONDOR_HOST = 127.0.0.1
DAEMON_LIST = MASTER, COLLECTOR, NEGOTIATOR, SCHEDD, STARTD
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = *
ALLOW_NEGOTIATOR = *
ALLOW_ADMINISTRATOR = *
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
UPDATE_INTERVAL = 2
RUNBENCHMARKS = false
STARTD_DETECT_GPUS = false
BASE_CGROUP =
END

condor_master -f &
master_pid=$!
trap 'kill -QUIT "$master_pid"; wait' EXIT
until condor_q >/dev/null 2>&1; do sleep 1; done

# The second event's prior is invalid, which only its job finds.
cp "$examples_directory/aligned.prior" .
{ echo 'events = "events.csv"' && cat "$examples_directory/demo.toml"; } >template.toml
printf '%s\n' name,prior.chi_1 long, 'invalid,"Uniform(1, 0)"' >events.csv
submit_command=$(flexray condor template.toml --outdir runs --cpus 1 --seed 1 --checkpoint 30 \
    --effective-samples "${SAMPLES:-40000}")
${submit_command#Submit with: }

log=runs/condor/long/job.log
until [[ -n $(find spool -name journal.bin -size +50k) ]]; do sleep 1; done
condor_vacate_job -fast -constraint 'DAGNodeName =?= "0_long"'
while [[ -n $(condor_q -autoformat ClusterId) ]]; do sleep 2; done
cat runs/condor/long/job.err runs/catalog.csv
grep -q 'Job was evicted' $log && grep -q 'resuming after' runs/condor/long/job.err
grep -q ^long,converged runs/catalog.csv && grep -q ^invalid, runs/catalog.csv
