# Linters, the runtimes of the engines that meltrun is compared with, and the servers that it is tested against.
channels:
  - conda-forge
dependencies:
  - clang-tools=22.1.0
  - clang-22=22.1.5
  - openjdk=21.0.10
  - maven=3.9.16
  - minio-server=2025.01.20.14.49.07
  - postgresql=18.6
  - seaweedfs=4.18
  - python=3.12.15
  - pip=26.2.1
