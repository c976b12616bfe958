# What ./dev package needs beside the toolchain.
channels:
  - conda-forge
dependencies:
  - rattler-build=0.63.0
  - patchelf=0.17.2
