# The libraries of environment.yml, as the one target `dependencies`.
foreach(package absl Arrow CLI11 CURL fmt GTest nlohmann_json OpenSSL Parquet protobuf re2 roaring simdjson toml11 ZLIB)
  find_package(${package} REQUIRED)
endforeach()
find_library(AWS_LIBRARY aws-cpp-sdk-core REQUIRED)
find_library(AWS_CRT_LIBRARY aws-crt-cpp REQUIRED)
find_library(DEFLATE_LIBRARY deflate REQUIRED)
find_library(EDIT_LIBRARY edit REQUIRED)
find_library(ICONV_LIBRARY iconv REQUIRED)
find_library(KAFKA_LIBRARY rdkafka REQUIRED)
find_library(LZMA_LIBRARY lzma REQUIRED)
find_library(POSTGRES_LIBRARY pq REQUIRED)
find_library(DUCKDB_LIBRARY duckdb REQUIRED)
find_library(SQLITE_LIBRARY sqlite3 REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
find_path(DUCKDB_HEADERS duckdb.hpp PATH_SUFFIXES duckdb-source REQUIRED)

add_library(dependencies INTERFACE)
# At start-up each symbol is sought in the libraries in this order, and over a third are DuckDB's.
target_link_libraries(dependencies INTERFACE ${DUCKDB_LIBRARY}
  absl::flat_hash_map absl::strings absl::time Arrow::arrow_shared CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json
  Parquet::parquet_shared roaring::roaring simdjson::simdjson toml11::toml11 ZLIB::ZLIB CURL::libcurl OpenSSL::SSL
  protobuf::libprotobuf re2::re2 ${DEFLATE_LIBRARY} ${KAFKA_LIBRARY} ${LZMA_LIBRARY} ${ZSTD_LIBRARY}
  ${SQLITE_LIBRARY} ${AWS_LIBRARY} ${AWS_CRT_LIBRARY} ${EDIT_LIBRARY} ${POSTGRES_LIBRARY} ${ICONV_LIBRARY})
