name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      # The pinned messages of the compiler, and the lints, are those of this version.
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - run: .ci/run

  others:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    defaults:
      run:
        shell: bash
    env:
      CARGO_INCREMENTAL: 0
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Put the SDK's dxcompiler.dll on the path, or wgpu takes the much slower FXC
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $compilers = Get-Item "${env:ProgramFiles(x86)}/Windows Kits/10/bin/*/x64/dxcompiler.dll"
          Add-Content $env:GITHUB_PATH ($compilers | Sort-Object FullName)[-1].DirectoryName
      - run: cargo test --workspace --exclude accfuse-benches --no-fail-fast
