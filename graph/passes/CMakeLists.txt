target_sources(roost PRIVATE
  choose_layouts.cpp drop_dead_code.cpp expand.cpp fold_constants.cpp fuse.cpp fuse_epilogues.cpp
  fuse_siblings.cpp hoist_weights.cpp inline_calls.cpp lower_precision.cpp match_attention.cpp
  match_gelu.cpp partition.cpp plan_memory.cpp prove_batchable.cpp
  resolve_gathers.cpp rewrite.cpp share_subexpressions.cpp simplify.cpp slice_batch.cpp
  roll_buffers.cpp roll_buffers_members.cpp roll_buffers_stages.cpp split_tuples.cpp
  widen_halves.cpp)
