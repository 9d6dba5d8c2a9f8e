apiVersion: postrender/v1
kind: Postrender
metadata:
  name: spark
rules:
  unique-names: {scope: cluster}
