# Builds a jar on each platform, and attaches one merged jar to the tag's release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Linux images, since the library needs a glibc as new as it was linked with.
        include:
          - { platform: linux-x86_64, runner: ubuntu-22.04 }
          - { platform: linux-aarch64, runner: ubuntu-22.04-arm }
          - { platform: macos-x86_64, runner: macos-15-intel }
          - { platform: macos-aarch64, runner: macos-15 }
          - { platform: windows-x86_64, runner: windows-2022 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: 17 }
      - run: cargo test --release --locked
      - run: . script/lib/setup.sh && need_lein && lein uberjar
      - name: Run the first example from the jar
        run: |
          mv target/lein/entente-*-standalone.jar standalone.jar
          java -cp standalone.jar clojure.main -i examples/relay.clj -e '(relay/-main) (shutdown-agents)' | tr -d '\r' | grep -x 3
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: target/lein/entente-*.jar
          if-no-files-found: error

  merge:
    needs: build
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: 17 }
      - uses: actions/download-artifact@v4
        with: { path: jars }
      - run: script/merge-jars "$(basename jars/linux-x86_64/*.jar)" jars/linux-x86_64/*.jar jars/*/*.jar
      - uses: actions/upload-artifact@v4
        with: { name: entente, path: "entente-*.jar" }
      - if: github.ref_type == 'tag'
        run: gh release create "$GITHUB_REF_NAME" --draft --notes-file CHANGELOG.md entente-*.jar
        env:
          GH_TOKEN: ${{ github.token }}
