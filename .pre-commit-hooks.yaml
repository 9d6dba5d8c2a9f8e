- id: postrender-check
  name: postrender check
  description: Reports webhook hazards in changed files. Each is the render of one release.
  entry: postrender check
  language: python
  types: [yaml]
  # Names that collide are found only among the files of one run.
  require_serial: true
- id: postrender-check-folder
  name: postrender check (folder)
  description: Reports webhook hazards in the folders that args names. Each is one release.
  entry: postrender check
  args: [.]
  language: python
  pass_filenames: false
  # A commit that only deletes a file changes the release too.
  always_run: true
