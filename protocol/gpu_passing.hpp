// Passes tensors in GPU memory between processes: by CUDA IPC where they share the GPU, and
// otherwise through the host.
#pragma once

#include <roost.capnp.h>

#include <map>
#include <optional>
#include <vector>

#include "roost/reply.hpp"
#include "roost/request.hpp"

namespace roost::protocol {

/// For each of the client's GPUs, the server's number for it; nothing if they do not share it.
using GpuNumbers = std::map<int, std::optional<std::int64_t>>;

/// The server's number for a GPU of this process. Fails if they cannot share its memory, and throws
/// if there is no such GPU.
kj::Promise<std::int64_t> offer_gpu(wire::Connection::Client node, int gpu);

/// The server's side of that. It leaves alone the GPUs that its node was not given.
int accept_gpu(const std::string& identity, const std::string& probe, const Stats& node);

/// A GPU that `request` uses and `known` lacks.
std::optional<int> unknown_gpu(Request& request, const GpuNumbers& known);

/// Rewrites a client's request for the server. A tensor on a shared GPU becomes a copy that can be
/// exported if there is room, and any other a host tensor. Returns the GPU on which the reply is
/// wanted.
std::optional<int> translate_gpus(Request& request, const GpuNumbers& known);

/// Moves what came through the host to the GPU on which it is wanted.
void move_to_gpu(Reply& reply, int gpu);

/// An empty tensor has no allocation to export, so it travels as a host tensor.
void move_empty_to_host(Reply& reply);

void export_to(wire::GpuTensor::Builder holder, const GpuTensor& tensor);
GpuTensor import_from(wire::GpuTensor::Reader holder, DType dtype, Shape shape);

}  // namespace roost::protocol
