# Has Clang build with GCC's standard library and the toolchain's others, and with the sanitizers that MELTRUN_SANITIZE
# names.
file(GLOB gcc $ENV{MELTRUN_TOOLCHAIN}/lib/gcc/*/*.*)
file(GLOB CMAKE_SYSROOT $ENV{MELTRUN_TOOLCHAIN}/*/sysroot)
set(sanitizers ${MELTRUN_SANITIZE})
if(MELTRUN_SANITIZE STREQUAL address)
  set(sanitizers address,undefined,fuzzer-no-link)
endif()
# The libraries were built by GCC and without sanitizers, so names and layouts must stay as they have them.
set(CMAKE_CXX_FLAGS_INIT "--no-default-config --gcc-install-dir=${gcc} -fclang-abi-compat=17 -DNDEBUG -DNDEBUG_SANITIZER")
string(APPEND CMAKE_CXX_FLAGS_INIT " -w -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS")
# With C++23's constexpr unique_ptr, Clang rejects a DuckDB header that GCC accepts.
string(APPEND CMAKE_CXX_FLAGS_INIT " -D_GLIBCXX23_CONSTEXPR=")
if(sanitizers)
  string(APPEND CMAKE_CXX_FLAGS_INIT " -fsanitize=${sanitizers} -fno-sanitize-recover=all")
endif()
set(CMAKE_EXE_LINKER_FLAGS_INIT
    "-fuse-ld=mold -L$ENV{MELTRUN_TOOLCHAIN}/lib -Wl,-rpath,$ENV{MELTRUN_TOOLCHAIN}/lib")
