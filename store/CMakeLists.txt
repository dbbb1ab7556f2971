find_package(absl REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(storage REQUIRED rocksdb libxxhash)

target_sources(roost PRIVATE
  backup_file.cpp cells.cpp centre.cpp compile_filter.cpp database.cpp derived_store.cpp disk.cpp
  disk_space.cpp encoding.cpp encoding_graph.cpp encoding_json.cpp estimate.cpp inputs.cpp
  merge_hits.cpp record.cpp residency.cpp ring_buffer.cpp
  row_index.cpp row_shards.cpp row_storage.cpp schema.cpp shard_reads.cpp
  shard_search.cpp shard_writes.cpp store.cpp store_graphs.cpp store_rings.cpp
  string_column.cpp sync_mark.cpp
  tensor_store.cpp)
target_link_libraries(roost PRIVATE
  absl::flat_hash_map absl::node_hash_map absl::hash nlohmann_json::nlohmann_json
  ${storage_LINK_LIBRARIES})
