# A kustomize patch for Argo CD's own manifests, which puts postrender ahead of its Helm.
# Set the image to the one from `make images`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      initContainers:
        - name: postrender-copy
          image: registry.example/postrender-archive:0.3.0
          command: [cp, -R, -f, /postrender/., /opt/postrender]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: postrender-archive, mountPath: /opt/postrender}
      containers:
        - name: argocd-repo-server
          env:
            # postrender's two folders, then the PATH of Argo CD's image.
            - name: PATH
              value: /opt/postrender/argocd:/opt/postrender:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
          volumeMounts:
            - {name: postrender-archive, mountPath: /opt/postrender, readOnly: true}
      volumes:
        - {name: postrender-archive, emptyDir: {}}
