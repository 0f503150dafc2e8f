#!/bin/sh
# Installs this checkout into $SEGCERT_VENV (.venv by default). Usage: sh scripts/setup.sh [EXTRAS [PIP ARGUMENTS]]
set -eu
cd "$(dirname "$0")/.."
venv=${SEGCERT_VENV:-.venv}
extras=${1:-}
[ $# -eq 0 ] || shift
[ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
install() { "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check "$@"; }

echo "Installing into $venv; the first time takes a few minutes."
# The release that the figures in docs/ were measured with. A PyTorch that is already there is kept.
"$venv/bin/pip" show --quiet torch 2>/dev/null || install --only-binary torch "torch==${SEGCERT_TORCH:-2.13.0}" ||
    echo "That PyTorch could not be installed here, so pip will choose another."
install --editable ".${extras:+[$extras]}" "$@"
# The tests compare with nnU-Net. Only its transformers need timm, whose torchvision would replace this PyTorch.
case ",$extras," in *,test,*) install --no-deps nnunetv2==2.8.1 dynamic-network-architectures==0.4.4 ;; esac

# Unlike pip, this uses every core. A few packages ship files that are not meant to compile.
"$venv/bin/python" -m compileall -qq -j 0 -x 'site-packages/.*/tests/' "$venv/lib" segcert || true
