apiVersion: v2
name: server
description: The webhook server and configurations that the charts beside this one share
type: library
version: 0.1.0
