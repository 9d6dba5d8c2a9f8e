apiVersion: postrender/v1
kind: Postrender
metadata:
  name: spark
