#!/bin/sh
# Installs this checkout into $SEGCERT_VENV (.venv by default). Usage: sh scripts/setup.sh [EXTRAS]
set -eu
cd "$(dirname "$0")/.."
venv=${SEGCERT_VENV:-.venv}
[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
install() { "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check "$@"; }

echo "Installing into $venv; the first time takes a few minutes."
# The release that the figures in docs/ were measured with. A PyTorch that is already there is kept.
"$venv/bin/pip" show --quiet torch 2>/dev/null || install torch==2.13.0
install --editable ".${1:+[$1]}"
