// Reads ONNX models.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "roost/graph.hpp"

namespace roost {

/// Reads a model, with the weights that it keeps in other files of its folder. The result needs
/// none of the files.
///
/// Throws `not_found` if there is no such file, `invalid` if it is damaged or points outside its
/// folder, and `unsupported` with every operator and type that Roost lacks.
GraphSpec load_onnx(const std::filesystem::path& path);

/// Likewise from the bytes of a file, which must hold all its weights. The result does not borrow
/// from `bytes`.
GraphSpec load_onnx(std::span<const std::byte> bytes);

}  // namespace roost
