#!/usr/bin/env bash
# Boots the demo cluster and checks it. Usage: run.sh LAB_DIRECTORY
set -euo pipefail
script_directory=$(cd "$(dirname "$0")" && pwd)
ln -sfn "$1" "$script_directory/lab"
PATH=$1:$PATH exec "$script_directory/../../bin/kubekiln" try "$script_directory/cluster.yaml" --check -- "$script_directory/smoke.sh"
