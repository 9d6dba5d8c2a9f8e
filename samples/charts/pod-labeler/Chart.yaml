apiVersion: v2
name: pod-labeler
description: A small webhook that labels pods. It runs on any cluster, and a plain upgrade breaks it
version: 0.1.0
