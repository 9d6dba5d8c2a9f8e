apiVersion: v2
name: rendered-config
description: The Spark operator's design in chart 2, where the webhook configuration is rendered
version: 0.1.0
