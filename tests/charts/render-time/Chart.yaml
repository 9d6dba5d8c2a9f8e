apiVersion: v2
name: render-time
description: Each render makes a new certificate, and a checksum replaces the pod
version: 0.1.0
