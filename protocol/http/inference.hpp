// The bodies of an inference, with Triton's extension for binary data.
#pragma once

#include "protocol/http/blocks.hpp"
#include "protocol/http/message.hpp"
#include "protocol/http/models.hpp"

namespace roost::protocol::http {

/// What a client wants of the response.
struct Wishes {
  struct Output {
    std::string name;
    std::optional<bool> is_binary;
  };

  std::optional<std::string> id;
  std::vector<Output> outputs;  ///< Empty for all.
  bool is_binary = false;       ///< Of an output that does not say.
};

struct Inference {
  Arguments inputs;
  /// The bytes of a body without JSON, instead of any inputs.
  std::optional<Tensor> raw;
  std::int64_t priority = 0;  ///< As in `RunOptions`.
  Seconds timeout = Limits::default_timeout;
  Wishes wishes;
};

/// read_inference.cpp. Binary inputs share the body's memory. `json_bytes` is as in `Head`.
Inference read_inference(Blocks body, std::optional<std::size_t> json_bytes);

/// fit_inputs.cpp. Joins the parts of sparse tensors, or gives a raw body its type and shape.
Arguments fit_inputs(Inference& inference, const std::vector<Port>& ports);

struct Result {
  std::string name;
  Tensor tensor;
  bool is_binary = false;
};

/// write_inference.cpp. The tensors to send, in order. Throws `invalid` for one that is not there.
std::vector<Result> choose_results(const Outputs& outputs, const Wishes& wishes);

Response write_inference(const Model& model, const std::optional<std::string>& id,
                         const std::vector<Result>& results, const TransferBudget& budget);

}  // namespace roost::protocol::http
