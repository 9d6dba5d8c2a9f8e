# Values for the argo-cd Helm chart, which put postrender ahead of its Helm.
# Set the image to the one from `make images`.
# These lists replace your own of the same names: docs/argocd.md shows how to join them.
repoServer:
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
  env:
    # postrender's two folders, then the PATH of Argo CD's image.
    - name: PATH
      value: /opt/postrender/argocd:/opt/postrender:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  volumeMounts:
    - {name: postrender-archive, mountPath: /opt/postrender, readOnly: true}
  # native-values.yaml and values.yaml both list both, since Helm keeps only the last list.
  volumes:
    - {name: postrender-archive, emptyDir: {}}
    - {name: postrender-tmp, emptyDir: {}}
