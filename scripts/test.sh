#!/bin/sh
# Sets up and runs the tests. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
sh scripts/setup.sh test
# One thread for each test process: thread pools that share a core slow each other many times over.
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
exec "${SEGCERT_VENV:-.venv}/bin/python" -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
