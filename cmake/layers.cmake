# Most of a file's compile time goes into templates that its neighbours instantiate too, so each folder is compiled as
# one unit. File-local names must therefore be unique within a folder.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# add_layer(NAME BELOW...) makes src/NAME a library that can include only itself and the layers below it:
# src/ is on no include path, and each layer exports a folder that links to its own sources alone.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "_test\\.cc$")
  set(exported ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${exported})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${exported}/${name} SYMBOLIC)
  list(TRANSFORM ARGN PREPEND meltrun_ OUTPUT_VARIABLE below)

  add_library(meltrun_${name} STATIC ${sources})
  compile_by_folder(meltrun_${name})
  target_include_directories(meltrun_${name} PUBLIC ${exported})
  target_link_libraries(meltrun_${name} PUBLIC dependencies ${below})
  if(below)
    target_precompile_headers(meltrun_${name} REUSE_FROM meltrun_base)
  else()
    target_precompile_headers(meltrun_${name} PRIVATE src/precompiled.h)
  endif()
endfunction()
