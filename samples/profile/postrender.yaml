profiles:
  - name: heron
    containers:
      - flags: [register-as, strict-admission]
    booleanFlags: [strict-admission]
    registers:
      nameFlag: register-as
      serviceFlag: service
      failOnErrorFlag: strict-admission
      namespaceSelectorFlag: select-namespaces
      watchedNamespaceFlag: watch
