#!/bin/sh
# -I keeps the caller's folder and PYTHONPATH away from the import path.
exec "$HELM_PLUGIN_DIR/.helm-plugin/bin/python" -I -m postrender "$@"
