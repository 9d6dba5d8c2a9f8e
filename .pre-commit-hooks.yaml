- id: postrender-check
  name: postrender check
  description: Reports webhook hazards in changed manifests.
  entry: postrender check
  args: [--repository]
  language: python
  types: [yaml]
  # Files that belong together have to be in one run.
  require_serial: true
- id: postrender-check-folder
  name: postrender check (folder)
  description: Reports webhook hazards in every manifest, or in the folders that args names.
  entry: postrender check
  args: [--repository, .]
  language: python
  pass_filenames: false
  # A commit that only deletes a file changes the release too.
  always_run: true
