apiVersion: apps/v1
kind: Deployment
metadata:
  name: heron
  namespace: heron-system
spec:
  selector:
    matchLabels: {app: heron}
  template:
    metadata:
      labels: {app: heron}
    spec:
      containers:
        - name: heron
          image: registry.example/heron:1
          args:
            - --register-as=heron-hooks
            - --service=heron
            - --watch=wetland
            - --strict-admission=false
---
apiVersion: v1
kind: Service
metadata:
  name: heron
  namespace: heron-system
spec:
  selector: {app: heron}
  ports: [{port: 443, targetPort: 8443}]
