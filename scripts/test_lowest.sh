#!/bin/sh
# Runs the tests with the lowest version that pyproject.toml allows of each package. Arguments go to pytest.
# PYTHON chooses the interpreter: the oldest packages have wheels for 3.10 and 3.11.
# SEGCERT_TORCH keeps PyTorch at another version, since on Linux its lowest is a download of several GB.
set -eu
cd "$(dirname "$0")/.."
export SEGCERT_VENV="${SEGCERT_VENV:-build/lowest}"
lowest=$(sed -n '/^dependencies/,/^test = /p' pyproject.toml | grep -o '"[^"]*>=[0-9.]*"' | grep -v nnunet | tr -d '"' | sed 's/>=/==/')
export SEGCERT_TORCH="${SEGCERT_TORCH:-$(echo "$lowest" | sed -n 's/^torch==//p')}"
set -f
# shellcheck disable=SC2046
sh scripts/setup.sh test $(echo "$lowest" | grep -v '^torch==') "torch==$SEGCERT_TORCH"
exec sh scripts/test.sh "$@"
