# A tag such as v0.1.0 builds a binary for each system, and drafts a release that holds them.
name: Release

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
          - { runner: ubuntu-latest, target: x86_64-unknown-linux-gnu }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: macos-latest, target: x86_64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROGRAM: agenthost${{ matrix.suffix }}
      # The TLS library then needs no assembler on Windows.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      # The binary embeds text files, which must have the same bytes on every system.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          rustup default stable
      - name: Build for glibc 2.28
        if: runner.os == 'Linux'
        run: scripts/build-portable
      - name: Build
        if: runner.os != 'Linux'
        run: cargo build --release --locked --target "$TARGET"
      - name: Check an app with the binary
        if: matrix.target != 'x86_64-apple-darwin'
        run: |
          mkdir "$RUNNER_TEMP/app"
          printf -- '---\nname: A\ndescription: An agent.\nbuiltin_endpoints: true\n---\nBe brief.\n' >"$RUNNER_TEMP/app/a.agent.md"
          "target/$TARGET/release/$PROGRAM" check "$RUNNER_TEMP/app"
      - name: Make the archive
        run: |
          mkdir dist
          cp "target/$TARGET/release/$PROGRAM" LICENSE dist
          tar -czf "agenthost-$TARGET.tar.gz" -C dist "$PROGRAM" LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: agenthost-*.tar.gz
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum agenthost-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes agenthost-*.tar.gz SHA256SUMS
