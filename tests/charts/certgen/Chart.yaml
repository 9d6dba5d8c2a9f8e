apiVersion: v2
name: certgen
description: Hook Jobs make the certificate and write the CA, as kube-webhook-certgen does
version: 0.1.0
