# A kustomize patch for Argo CD's own manifests, which adds the sidecar plugin.
# Set the image to the one from `make images`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    metadata:
      annotations:
        # The merge puts the sidecar first, which would make it kubectl's default.
        kubectl.kubernetes.io/default-container: argocd-repo-server
    spec:
      containers:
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
      volumes:
        - {name: postrender-tmp, emptyDir: {}}
