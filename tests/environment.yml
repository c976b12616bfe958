# Linters, and the runtimes of the engines that tests and benchmarks compare meltrun with.
channels:
  - conda-forge
dependencies:
  - clang-tools=22.1.0
  - clang-22=22.1.5
  - openjdk=21.0.10
  - maven=3.9.16
  - python=3.12.15
  - pip=26.2.1
