// Turns a scalar function into a step. Part of each file of maps.

template <class Function, class Out, class... In>
HWY_INLINE void map_block(Out* out, const In*... in) {
  if constexpr (requires { Function::apply_to_block(out, in...); }) {
    Function::apply_to_block(out, in...);
  } else {
#pragma omp simd
    for (int i = 0; i < block; ++i) out[i] = Function::apply(in[i]...);
  }
}

template <class Function, class Out, class... In>
HWY_INLINE void map_tile(Extent extent, Elements<char> ahead, Elements<Out> out,
                         Elements<In>... in) {
  const auto [rows, width] = extent;
  if (width < block) {
    for (std::int64_t y = 0; y < rows; ++y) {
      for (std::int64_t x = 0; x < width; ++x) {
        *out.at(y, x) = Function::apply(*in.at(y, x)...);
        asm("");  // A vector form of this loop would never run.
      }
    }
    return;
  }
  const std::int64_t last = width - block;
  const auto prefetch = [&] {
    __builtin_prefetch(ahead.at(0, 0), 0, 2);
    ahead.address += ahead.step;
  };
  for (std::int64_t y = 0; y < rows; ++y) {
    // The last block may overlap the one before it, which may overwrite its inputs.
    std::array<Out, block> end;
    map_block<Function>(end.data(), in.at(y, last)...);
    Out* row = out.at(y, 0);
    for (std::int64_t x = 0; x < last; x += block) {
      prefetch();
      map_block<Function>(row + x, in.at(y, x)...);
    }
    prefetch();
#pragma omp simd
    for (int i = 0; i < block; ++i) row[last + i] = end[i];
  }
}

template <class Function, class A, class B = void, class C = void>
void map(const Step& step, const Frame& frame) {
  const auto run = [&]<class... In>(Elements<In>... in) {
    using Out = decltype(Function::apply(In()...));
    const Elements<char> ahead{frame.next_address(step.ahead), 0, step.ahead.step};
    map_tile<Function>(frame.extent(step.form), ahead, frame.elements<Out>(step.out), in...);
  };
  const auto a = frame.elements<A>(step.in[0]);
  if constexpr (std::is_void_v<B>) {
    run(a);
  } else if constexpr (std::is_void_v<C>) {
    run(a, frame.elements<B>(step.in[1]));
  } else {
    run(a, frame.elements<B>(step.in[1]), frame.elements<C>(step.in[2]));
  }
}
