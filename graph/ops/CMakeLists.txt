target_sources(roost PRIVATE
  activations.cpp attention.cpp common.cpp convolutions.cpp detection.cpp einsum.cpp
  elementwise.cpp generators.cpp indexing.cpp interpolation.cpp losses.cpp norms.cpp pools.cpp
  products.cpp quantization.cpp recurrent.cpp reductions.cpp resize.cpp sampling.cpp selection.cpp
  shapes.cpp shards.cpp signal.cpp slicing.cpp slides.cpp sparse.cpp table.cpp)
