#!/usr/bin/env bash
# Usage: tools/dist_test.sh CONFIG CHECKPOINT PROCESSES [flags of test.py]
# One process for each GPU, or that many CPU processes where there is none.
set -euo pipefail
exec python -m torch.distributed.run --nproc_per_node="$3" --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" \
  --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
  "$(dirname "$0")/test.py" "$1" "$2" --launcher pytorch "${@:4}"
