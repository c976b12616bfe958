# The oldest major version that meltrun mirrors.
channels:
  - conda-forge
dependencies:
  - postgresql=13.23
