apiVersion: v2
name: cert-manager
description: cert-manager issues the certificate and injects the CA
version: 0.1.0
