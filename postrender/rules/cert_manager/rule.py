"""Hands a webhook's certificate to cert-manager, which issues it once and renews it.

It is for charts that make the certificate at render time, with kube-webhook-certgen's Jobs, or with
the Job of Spark's charts up to 1.3. See [the guide](cert-manager.md) before you turn it on.

`enabled=auto` converts only a certificate that Helm has generated in this very render, and only
where Argo CD or the live cluster shows that cert-manager is installed. Otherwise it does nothing.

- Those Secrets, or those Jobs and the RBAC that only they use, give way to a CA, its Issuer, and a
  Certificate with every DNS name that is called or that the old one had. By default it lasts at
  least as long as the chart's.
- Whatever trusted the old CA loses its caBundle and gains `cert-manager.io/inject-ca-from`. Its
  name stays what it would be without this rule.
- The server's volume maps the new Secret's keys to the files that it had. The Secret's name
  ends in a hash of the DNS names, so the pods are replaced when those change.
- A pod annotation that only hashed the old certificate is removed. Under Argo CD, one that differs
  in a second render becomes a hash of the pod's ConfigMaps and other Secrets.

It refuses where a controller manages the certificate, where the server needs the CA's key, where
something else relies on the old CA or reads the Secret by its name, where a renewal cannot arrive,
as through a `subPath`, where the webhook would block cert-manager's own writes, and where hidden
hooks would still run.

```diff
+---
+apiVersion: cert-manager.io/v1
+kind: Issuer
+...
+  secretName: heron-tls-issued-60de0a2c
+  dnsNames:
+    - heron.marsh.svc
+...
 ---
 apiVersion: apps/v1
 kind: Deployment
 metadata: {name: heron}
 spec:
   template:
     metadata: {labels: {app: heron}}
     spec:
       volumes:
-        - {name: tls, secret: {secretName: heron-tls}}
+        - {name: tls, secret: {secretName: heron-tls-issued-60de0a2c}}
 ---
 apiVersion: v1
 kind: Service
 metadata: {name: heron}
 spec: {selector: {app: heron}, ports: [{port: 443}]}
----
-apiVersion: v1
-kind: Secret
-metadata: {name: heron-tls}
-stringData: {tls.crt: certificate, tls.key: key}
 ---
 apiVersion: admissionregistration.k8s.io/v1
 kind: ValidatingWebhookConfiguration
 metadata:
   name: heron
+  annotations:
+    cert-manager.io/inject-ca-from: marsh/heron-tls-issued
+    postrender/keep-name: "true"
 webhooks:
   - name: nests.birds.example
     rules: [{apiGroups: [birds.example], resources: [nests], operations: [CREATE]}]
     clientConfig:
       service: {name: heron, namespace: marsh}
-      caBundle: Y2E=
```
"""

from postrender.rules.base import Rule
from postrender.rules.cert_manager.conversion import plan
from postrender.rules.cert_manager.declarations import HAZARDS, ID, Options

RULE = Rule(ID, __doc__, plan, HAZARDS, Options, on_by_default=False, has_auto=True)
