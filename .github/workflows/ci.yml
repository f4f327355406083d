name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  # The rust-version of Cargo.toml. rustup reads this, so every job uses it.
  RUSTUP_TOOLCHAIN: 1.94.0

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 20
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt --no-self-update
      # Namespaces and mounts need root.
      - run: >-
          sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" "RUSTUP_TOOLCHAIN=$RUSTUP_TOOLCHAIN"
          sh -c 'git config --global safe.directory "*" && .ci/run'

  targets:
    runs-on: ubuntu-24.04
    outputs:
      list: ${{ steps.read.outputs.list }}
    steps:
      - uses: actions/checkout@v7
      - id: read
        run: echo "list=$(jq -c .napi.targets package.json)" >> "$GITHUB_OUTPUT"

  platform:
    needs: targets
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.targets.outputs.list) }}
    # Each binary is tested on its own system and processor.
    runs-on: >-
      ${{ contains(matrix.target, 'apple') && (startsWith(matrix.target, 'aarch64') && 'macos-15' || 'macos-15-intel')
      || contains(matrix.target, 'windows') && (startsWith(matrix.target, 'aarch64') && 'windows-11-arm' || 'windows-2025')
      || startsWith(matrix.target, 'aarch64') && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 24
      # This action also installs rustup, where a runner lacks it.
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          targets: ${{ matrix.target }}
          components: clippy
      - if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install ziglang==0.17.1 cargo-zigbuild==0.24.1
          echo "$RUNNER_TEMP/zig/bin" >> "$GITHUB_PATH"
      - run: npm ci --ignore-scripts
      # A musl job's own toolchain is glibc's, so it would only repeat the glibc job.
      - if: ${{ !endsWith(matrix.target, 'musl') }}
        run: cargo clippy --locked --all-targets -- -D warnings && cargo test --locked --lib
      - run: npm run pack:platforms -- "$TARGET"
      - name: Put the packed binary under test
        run: cp release/*/*.node .
      - if: ${{ !endsWith(matrix.target, 'musl') }}
        run: npx vitest run --project api
      # The image lacks some programs. Each test that needs one says so, and is skipped.
      - if: ${{ endsWith(matrix.target, 'musl') }}
        run: >-
          docker run --rm -v "$PWD:/src" -w /src node:22-alpine
          sh -c 'npm ci --ignore-scripts && npx vitest run --project api'
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: release/threadmend-binding-*.tgz
          if-no-files-found: error
          overwrite: true
      - if: strategy.job-index == 0
        uses: actions/upload-artifact@v7
        with:
          name: root
          path: release/threadmend-[0-9]*.tgz
          if-no-files-found: error
          overwrite: true

  # Publishes the real tarballs to a registry on loopback, and installs them from there.
  rehearse:
    needs: platform
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 24
      - uses: actions/download-artifact@v8
        with:
          path: release
          merge-multiple: true
      - run: npm ci --ignore-scripts
      - run: npx vitest run --project install registry
        env:
          THREADMEND_TARBALLS: release

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [check, rehearse]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      # npm trades this token for the right to publish, and adds provenance. That takes npm 11.5.1, which Node 24 has.
      id-token: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 24
          registry-url: https://registry.npmjs.org
      - uses: actions/download-artifact@v8
        with:
          path: release
          merge-multiple: true
      - run: node scripts/publish.mjs "${GITHUB_REF_NAME#v}" release
        env:
          # Only the first release needs this secret, because a package must exist before it can trust a workflow.
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
