# On a tag such as v1.2.3: runs CI, pushes both images to the repository owner's GitHub registry,
# and drafts a release with the wheel and the archive.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: grep -Fx "__version__ = \"${GITHUB_REF_NAME#v}\"" postrender/version.py
      - name: Build the wheel
        run: make wheel
      - name: Build the archive
        # In the image's build stage, whose dependencies are pinned and whose glibc is older than
        # the runner's.
        run: |
          docker build --file deploy/archive/Dockerfile --target build --tag archive-build .
          docker cp "$(docker create archive-build):/dist/." dist
      - name: Build and push the images
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          echo "$GH_TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          make images push REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- *.whl *.tar.gz > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
