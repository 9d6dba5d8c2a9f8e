apiVersion: v2
name: url
description: The server runs outside the cluster, and the user supplies its CA unless that is public
version: 0.1.0
