# What it takes to build meltrun. The tools for tests and lint are in tests/environment.yml.
channels:
  - conda-forge
dependencies:
  - gxx=15.3.0
  - sysroot_linux-64=2.28
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - mold=2.40.4
  - python=3.12.15
  - pip=26.2.1
  - libarrow==25.0.0[build=*cpu]
  - libparquet==25.0.0[build=*cpu]
  - libduckdb=1.5.1
  - simdjson=4.6.11
  - croaring=4.7.0
  - libsqlite=3.54.1
  - libpq=18.6
  - libcurl=8.23.0
  - aws-sdk-cpp=1.11.833
  - libedit=3.1.20260512
  - zlib=1.3.2
  - libabseil=20260526.0
  - fmt=12.2.0
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - toml11=4.4.0
  - xxhash=0.8.3
  - gtest=1.17.0
