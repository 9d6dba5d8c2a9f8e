apiVersion: v2
name: second-secret
description: Each render makes a new certificate, and the server also mounts a key of the user's
version: 0.1.0
