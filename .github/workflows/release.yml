name: Release

# Started by hand, it only builds.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The binary needs the C library of the system that built it, or a later one.
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
      RUSTUP_TOOLCHAIN: "1.95"
      # Without this, aws-lc needs NASM on Windows.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
          cargo install --locked --path . --target "$TARGET" --root out
      - name: Try it on a new home
        run: |
          mantisclaw() { out/bin/mantisclaw --home "$RUNNER_TEMP/home" "$@"; }
          mantisclaw init
          mantisclaw check
          mantisclaw tool call write_file '{"path": "a.md", "content": "a heron"}'
          mantisclaw memory search heron | grep a.md
          [ "$GITHUB_REF_TYPE" != tag ] || [ "$(mantisclaw --version)" = "mantisclaw ${GITHUB_REF_NAME#v}" ]
      - name: Pack
        run: |
          mkdir dist
          cp README.md LICENSE out/bin
          cd out/bin
          if [ "$RUNNER_OS" = Windows ]; then
            7z a "../../dist/mantisclaw-$TARGET.zip" ./*
          else
            tar czf "../../dist/mantisclaw-$TARGET.tar.gz" ./*
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum mantisclaw-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes mantisclaw-* SHA256SUMS
