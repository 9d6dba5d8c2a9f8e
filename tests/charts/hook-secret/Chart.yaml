apiVersion: v2
name: hook-secret
description: Each render makes a new certificate in a hook Secret, which the server watches
version: 0.1.0
