#!/bin/sh
# Sets up and runs the demo. Arguments go to `segcert demo`.
set -eu
cd "$(dirname "$0")/.."
sh scripts/setup.sh
exec "${SEGCERT_VENV:-.venv}/bin/segcert" demo "$@"
