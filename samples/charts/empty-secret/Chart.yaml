apiVersion: v2
name: empty-secret
description: The Spark operator's design in chart 1.4, where the operator fills an empty Secret
version: 0.1.0
