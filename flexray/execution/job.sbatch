#!/bin/bash
@DIRECTIVES@
#SBATCH --ntasks-per-node=1
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append

@SETUP@

set -u
flexray=(@FLEXRAY@)
run=("${flexray[@]}" run @ARGUMENTS@)

node_pids=()
driver_pid=
requeue=
private_directory=$(mktemp -d)

# shellcheck disable=SC2317,SC2329 # the trap calls it
clean_up() {
    # Stop the nodes in reverse order, so that the head stops last.
    for ((index = ${#node_pids[@]} - 1; index >= 0; index--)); do
        kill "${node_pids[index]}" 2>/dev/null
        wait "${node_pids[index]}"
    done
    rm -rf "$private_directory"
    if [[ -n $requeue ]]; then scontrol requeue "$SLURM_JOB_ID"; fi
}
trap clean_up EXIT
# SLURM sends this shortly before the time limit.
trap 'requeue=yes; if [[ -n $driver_pid ]]; then kill -USR1 "$driver_pid"; else exit 138; fi' USR1

if ((SLURM_JOB_NUM_NODES > 1)); then
    # The token is passed in the environment, where other users cannot read it.
    RAY_AUTH_TOKEN=$(od -An -tx1 -N32 /dev/urandom | tr -d ' \n')
    export RAY_AUTH_TOKEN
    other_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | grep -vxF "$SLURMD_NODENAME" | head -n 1)
    other_address=$(scontrol show node "$other_node" | grep -o 'NodeAddr=[^ ]*' | cut -d= -f2)

    "${flexray[@]}" node --reachable-from "${other_address:-$other_node}" --address-file "$private_directory/address" &
    node_pids+=($!)
    until [[ -s $private_directory/address ]]; do
        kill -0 "${node_pids[0]}" 2>/dev/null || exit 1
        sleep 0.2
    done
    address=$(<"$private_directory/address")

    other_count=$((SLURM_JOB_NUM_NODES - 1))
    cpu_options=(--whole)
    if [[ -n ${SLURM_CPUS_PER_TASK:-} ]]; then cpu_options=(--cpus-per-task="$SLURM_CPUS_PER_TASK"); fi
    srun --nodes="$other_count" --ntasks="$other_count" --exclude="$SLURMD_NODENAME" "${cpu_options[@]}" --export=ALL \
        --no-kill --kill-on-bad-exit=0 --wait=0 "${flexray[@]}" node --address "$address" &
    node_pids+=($!)
    run+=(--address "$address" --nodes "$SLURM_JOB_NUM_NODES")
fi

"${run[@]}" &
driver_pid=$!
# A trapped signal interrupts wait, so repeat it until the driver exits.
while kill -0 "$driver_pid" 2>/dev/null; do wait "$driver_pid"; done
wait "$driver_pid"
status=$?
if ((status < 128)); then requeue=; fi
exit "$status"
