# Copy this folder to .github/actions/davit, and this file to .github/workflows/davit.yml.
name: davit
on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: davit-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install davit
        env:
          ARCHIVE: ${{ vars.DAVIT_ARCHIVE_URL }}
        run: curl -fsSL "$ARCHIVE" | sudo tar -xz --strip-components 1 --no-overwrite-dir -C /usr/local
      - uses: ./.github/actions/davit
