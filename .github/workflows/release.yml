# A tag such as v0.2.0 publishes the archives, the controller's image and its chart.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, arch: amd64}
          - {runner: ubuntu-22.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: scripts/release
      - name: The tag must be the version that was built
        run: test "v$(target/release/davit version --output short)" = "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.arch }}
          path: target/dist/*
      - name: Push the image, with the binary that the archive has
        env:
          ARCH: ${{ matrix.arch }}
          TOKEN: ${{ github.token }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/davit-controller:${GITHUB_REF_NAME#v}-$ARCH
          install -D target/release/davit-controller built/src/target/release/davit-controller
          docker build --file crates/controller/Dockerfile --build-context build=built --tag "$image" .
          docker run --rm "$image" --version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$image"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, pattern: archive-*, merge-multiple: true}
      - name: Push the image's index and the chart
        run: |
          owner=ghcr.io/${GITHUB_REPOSITORY_OWNER,,} version=${GITHUB_REF_NAME#v}
          image=$owner/davit-controller
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image:$version" "$image:$version-amd64" "$image:$version-arm64"
          sed -i "s|^  repository: .*|  repository: $image|" charts/davit-controller/values.yaml
          helm package charts/davit-controller --version "$version" --app-version "$version" --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/davit-controller-$version.tgz" "oci://$owner/charts"
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
