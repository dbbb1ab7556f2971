find_package(absl REQUIRED GLOBAL)

target_sources(roost PRIVATE
  cells.cpp centre.cpp compile_filter.cpp row_index.cpp row_storage.cpp schema.cpp
  shard_reads.cpp shard_search.cpp shard_writes.cpp store.cpp string_column.cpp)
target_link_libraries(roost PRIVATE absl::flat_hash_map absl::node_hash_map absl::hash)
