# Values for the argo-cd Helm chart, which add the sidecar plugin.
# Set the image to the one from `make images`.
# These lists replace your own of the same names: docs/argocd.md shows how to join them.
repoServer:
  extraContainers:
    - name: postrender
      image: registry.example/postrender:0.3.0
      command: [/var/run/argocd/argocd-cmp-server]
      env:
        # Helm trusts the CAs in argocd-tls-certs-cm too.
        - {name: SSL_CERT_DIR, value: "/etc/ssl/certs:/app/config/tls"}
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {memory: 1Gi}
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: var-files, mountPath: /var/run/argocd}
        - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
        - {name: postrender-tmp, mountPath: /tmp}
        - {name: tls-certs, mountPath: /app/config/tls, readOnly: true}
        - {name: ssh-known-hosts, mountPath: /app/config/ssh, readOnly: true}
  # native-values.yaml and values.yaml both list both, since Helm keeps only the last list.
  volumes:
    - {name: postrender-archive, emptyDir: {}}
    - {name: postrender-tmp, emptyDir: {}}
