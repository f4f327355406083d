name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      # Namespaces and mounts need root.
      - run: sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" sh -c 'git config --global safe.directory "*" && .ci/run'

  platform:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64-gnu, runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { platform: linux-arm64-gnu, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { platform: linux-x64-musl, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { platform: linux-arm64-musl, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { platform: darwin-x64, runner: macos-15-intel, target: x86_64-apple-darwin }
          - { platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin }
          - { platform: win32-x64-msvc, runner: windows-2025, target: x86_64-pc-windows-msvc }
          - { platform: win32-arm64-msvc, runner: windows-11-arm, target: aarch64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: 1.94.0
          targets: ${{ matrix.target }}
          components: clippy
      - if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install ziglang==0.17.1 cargo-zigbuild==0.24.1
          echo "$RUNNER_TEMP/zig/bin" >> "$GITHUB_PATH"
      - run: npm ci --ignore-scripts
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: npm run pack:platforms -- "$PLATFORM"
      - name: Put the packed binary under test
        run: rm threadmend.*.node && cp "release/threadmend-$PLATFORM"/*.node .
      - if: ${{ !endsWith(matrix.platform, 'musl') }}
        run: npx vitest run --project api
      - if: ${{ endsWith(matrix.platform, 'musl') }}
        run: docker run --rm -v "$PWD:/src" -w /src node:22-alpine sh -c 'npm ci --ignore-scripts && npx vitest run --project api'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: release/threadmend-${{ matrix.platform }}-*.tgz
      - if: matrix.platform == 'linux-x64-gnu'
        uses: actions/upload-artifact@v4
        with:
          name: root
          path: release/threadmend-[0-9]*.tgz

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [check, platform]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Publish the platforms, and then the package that depends on them
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          root="./threadmend-${GITHUB_REF_NAME#v}.tgz"
          test -f "$root"
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for tarball in ./threadmend-[a-z]*.tgz "$root"; do
            npm publish "$tarball" --provenance --access public
          done
