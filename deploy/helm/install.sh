#!/bin/sh
# Helm runs this on install and update. The plugin gets a Python environment of its own.
set -eu
python=$(sh "$HELM_PLUGIN_DIR/scripts/find-python.sh")
"$python" -m venv --clear "$HELM_PLUGIN_DIR/.helm-plugin"
"$HELM_PLUGIN_DIR/.helm-plugin/bin/python" -m pip install --quiet --disable-pip-version-check "$HELM_PLUGIN_DIR"
