apiVersion: v2
name: lookup
description: The chart keeps its own certificate by lookup, and has a switch for a new one
version: 0.1.0
