#!/bin/bash
# Runs `earmark fit`, `study` or `score` on two nodes, and requeues it until it is done:
#   sbatch examples/earmark.sbatch fit --config detector/aasist --config trainer/4xa100 \
#       --data.train data/train --data.dev data/dev --out run
#SBATCH --job-name=earmark
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=10
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit earmark "$@" &
step=$!

# Training saves on USR1 and stops. Any other work just stops, and keeps what it had finished.
requeue() {
    kill -USR1 "$step"
    timeout 180 tail --pid="$step" -f /dev/null
    scontrol requeue "$SLURM_JOB_ID"
}
trap requeue USR1
wait "$step"
