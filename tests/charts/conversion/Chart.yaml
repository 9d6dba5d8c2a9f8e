apiVersion: v2
name: conversion
description: The server makes its certificate, and at start writes the CA into a CRD and its configurations
version: 0.1.0
