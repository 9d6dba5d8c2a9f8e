apiVersion: v2
name: cert-jobs
description: The Spark operator's design in charts 1.0 to 1.3, where Jobs make and delete the certificate
version: 0.1.0
