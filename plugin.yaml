# The Helm 4 plugin. Helm needs it at the root, and rejects any other key.
apiVersion: v1
type: postrenderer/v1
name: postrender
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: sh
      args: ["${HELM_PLUGIN_DIR}/deploy/helm/run.sh"]
  # Helm fills in no variables in a hook's arguments, so a shell does.
  platformHooks:
    install:
      - command: sh
        args: [-c, 'sh "$HELM_PLUGIN_DIR/deploy/helm/install.sh"']
    update:
      - command: sh
        args: [-c, 'sh "$HELM_PLUGIN_DIR/deploy/helm/install.sh"']
