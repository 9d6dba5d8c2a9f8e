apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: postrender
spec:
  # There is no `discover`, so the plugin serves only the Applications that name it.
  generate:
    command: [postrender, argocd, generate]
  parameters:
    static:
      - name: releaseName
        tooltip: The Helm release's name. Default is the Application's.
      - name: namespace
        tooltip: The Helm release's namespace. Default is the destination's.
      - name: valueFiles
        collectionType: array
        tooltip: Values files, relative to the app, or with a leading slash to the repository.
      - name: values
        tooltip: Values as YAML. They win over the files.
      - name: set
        collectionType: map
        tooltip: As Helm's --set.
      - name: setString
        collectionType: map
        tooltip: As Helm's --set-string.
      - name: setFile
        collectionType: map
        tooltip: As Helm's --set-file.
      - name: ignoreMissingValueFiles
        itemType: boolean
        tooltip: A values file that does not exist is no error.
      - name: skipCrds
        itemType: boolean
        tooltip: Leave out the chart's crds folder.
      - name: skipTests
        itemType: boolean
        tooltip: Leave out the chart's tests.
      - name: skipSchemaValidation
        itemType: boolean
        tooltip: Do not validate the values against the chart's schema.
      - name: kubeVersion
        tooltip: The Kubernetes version to render for. Default is the destination's.
      - name: apiVersions
        collectionType: array
        tooltip: The API versions to render for. Default is the destination's.
      - name: recurse
        itemType: boolean
        tooltip: For plain manifests, read subfolders too.
      - name: include
        tooltip: For plain manifests, a glob of the files to read.
      - name: exclude
        tooltip: For plain manifests, a glob of the files to leave out.
      - name: allowEmpty
        itemType: boolean
        tooltip: An app with no resources is intended.
      - name: config
        tooltip: postrender's configuration, as a path or as YAML. Default is postrender.yaml in the app.
      - name: options
        collectionType: map
        tooltip: Rule options, keyed by RULE.OPTION.
      - name: skip
        collectionType: array
        tooltip: Rules that do not run.
      - name: annotateWarnings
        itemType: boolean
        tooltip: Put warnings in the annotation postrender/warnings. Default is true.
