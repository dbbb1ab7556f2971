// Parses an inference request with simdjson, straight into its tensors.
#include <simdjson.h>

#include <algorithm>

#include "core/convert.hpp"
#include "core/text.hpp"
#include "protocol/http/inference.hpp"
#include "protocol/http/names.hpp"
#include "protocol/http/numbers.hpp"

namespace roost::protocol::http {
namespace {

namespace json = simdjson::ondemand;

static_assert(simdjson::SIMDJSON_PADDING <= Blocks::padding_bytes);

// The parser's index and strings, and the tensors, for each byte of JSON.
constexpr std::size_t expansion = 8;
constexpr std::size_t uncharged_json_bytes = std::size_t{16} << 10;

std::string_view token_of(json::value& value) {
  std::string_view token = value.raw_json_token();
  while (!token.empty() && static_cast<unsigned char>(token.back()) <= ' ') token.remove_suffix(1);
  return token;
}

/// Calls `read` with the key and value of each member but those that are null, and puts the key
/// before what goes wrong.
template <class Read>
void for_members(json::object object, Read read) {
  for (json::field field : object) {
    const std::string_view key = field.unescaped_key();
    try {
      if (token_of(field.value()) != "null") read(key, field.value());
    } catch (const simdjson::simdjson_error& error) {
      invalid("cannot read {} in the JSON: {}", quote(key), error.what());
    }
  }
}

std::string read_name(json::value& value, std::string_view what) {
  const std::string_view name = value.get_string();
  check_name(what, name);
  return std::string(name);
}

// Some clients always send these, with 0 or an empty text for none.
void refuse_extensions(std::string_view parameter, json::value& value) {
  if (parameter == "sequence_id" || parameter == "classification" ||
      parameter == "shared_memory_region") {
    if (const std::string_view token = token_of(value); token == "0" || token == R"("")") return;
    fail(ErrorKind::unsupported, "the parameter {} is not supported", quote(parameter));
  }
}

/// Fills a tensor from a flat or nested list.
class Filler {
 public:
  explicit Filler(Tensor& tensor, std::string_view datatype)
      : tensor_(tensor), size_(tensor.size()), datatype_(datatype) {}

  void fill(json::value& data) {
    add(data, 0);
    if (count_ < size_) misfit(std::to_string(count_));
  }

 private:
  [[noreturn]] void misfit(std::string_view count) const {
    invalid("its shape {} needs {} values, and \"data\" has {}", to_string(tensor_.shape()), size_,
            count);
  }

  void add(json::value& value, std::size_t depth) {
    const std::string_view token = token_of(value);
    if (token.starts_with('[')) return add_list(value, depth);
    if (count_ == size_) misfit("more");
    if (!read_(token, tensor_.data(), count_)) {
      invalid("element {} is {}, which {} cannot hold", count_, quote(token), datatype_);
    }
    ++count_;
  }

  void add_list(json::value& list, std::size_t depth) {
    if (depth > Limits::tensor_rank) invalid("\"data\" is nested too deeply");
    const std::size_t before = count_;
    for (json::value element : list.get_array()) add(element, depth + 1);
    if (depth > 0 && !fills_last_axes(count_ - before)) {
      invalid("a list of {} values in \"data\" does not fit its shape {}", count_ - before,
              to_string(tensor_.shape()));
    }
  }

  [[nodiscard]] bool fills_last_axes(std::size_t count) const {
    std::size_t product = 1;
    for (auto axis = tensor_.shape().rbegin(); axis != tensor_.shape().rend(); ++axis) {
      if (product *= *axis; product == count) return true;
    }
    return count == size_;
  }

  Tensor& tensor_;
  std::size_t size_;
  std::string_view datatype_;
  ReadNumber read_ = number_reader(tensor_.dtype());
  std::size_t count_ = 0;
};

struct Input {
  std::string name;
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  std::optional<std::uint64_t> binary_bytes;
  bool has_data = false;
};

Shape read_shape(json::value& list) {
  Shape shape;
  for (const std::int64_t extent : list.get_array()) {
    if (shape.size() == Limits::tensor_rank) {
      invalid("a shape has more than {} axes", Limits::tensor_rank);
    }
    shape.push_back(extent);
  }
  return shape;
}

Input describe_input(json::object object) {
  Input input;
  for_members(object, [&](std::string_view key, json::value& value) {
    if (key == "name") {
      input.name = read_name(value, "input");
    } else if (key == "datatype") {
      input.dtype = parse_datatype(value.get_string());
    } else if (key == "shape") {
      input.shape = read_shape(value);
    } else if (key == "data") {
      input.has_data = true;
    } else if (key == "parameters") {
      for_members(value.get_object(), [&](std::string_view name, json::value& setting) {
        refuse_extensions(name, setting);
        if (name == "binary_data_size") input.binary_bytes = setting.get_uint64().value();
      });
    }
  });
  if (input.name.empty()) invalid("an input has no \"name\"");
  return input;
}

Wishes::Output read_output(json::object object) {
  Wishes::Output output;
  for_members(object, [&](std::string_view key, json::value& value) {
    if (key == "name") output.name = read_name(value, "output");
    if (key != "parameters") return;
    for_members(value.get_object(), [&](std::string_view name, json::value& setting) {
      refuse_extensions(name, setting);
      if (name == "binary_data") output.is_binary = setting.get_bool().value();
    });
  });
  if (output.name.empty()) invalid("an output has no \"name\"");
  return output;
}

void read_parameter(std::string_view name, json::value& value, Inference& inference) {
  refuse_extensions(name, value);
  if (name == "binary_data_output") {
    inference.wishes.is_binary = value.get_bool();
  } else if (name == "priority") {
    // Triton's levels count down in urgency from 1, and 0 is the default, here the same as 2.
    const std::int64_t level = std::min<std::uint64_t>(value.get_uint64(), INT64_MAX);
    inference.priority = level == 0 ? 0 : 2 - level;
  } else if (name == "timeout") {
    const std::uint64_t microseconds = value.get_uint64();
    if (microseconds > 0) inference.timeout = Seconds(static_cast<double>(microseconds) / 1e6);
  }
}

class Reader {
 public:
  Reader(Blocks& body, std::size_t json_bytes)
      : body_(body), json_bytes_(json_bytes), next_binary_(json_bytes) {}

  Inference read() {
    if (json_bytes_ > uncharged_json_bytes) lease_ = body_.budget().charge(expansion * json_bytes_);
    const Tensor text = body_.slice(0, DType::uint8, {static_cast<std::int64_t>(json_bytes_)});
    json::parser parser;
    json::document document =
        parser.iterate(text_of(text).data(), json_bytes_, json_bytes_ + Blocks::padding_bytes);
    for_members(document.get_object(),
                [this](std::string_view key, json::value& value) { read_member(key, value); });
    if (document.current_location().error() != simdjson::OUT_OF_BOUNDS) {
      invalid("the body goes on after its JSON object");
    }
    if (next_binary_ != body_.size()) {
      invalid("the body has {} bytes of binary data, and its inputs have {}",
              body_.size() - json_bytes_, next_binary_ - json_bytes_);
    }
    return std::move(inference_);
  }

 private:
  void read_member(std::string_view key, json::value& value) {
    Wishes& wishes = inference_.wishes;
    if (key == "id") {
      wishes.id = value.get_string().value();
      if (wishes.id->size() > Limits::name_bytes) {
        invalid("the id has more than {} bytes", Limits::name_bytes);
      }
    } else if (key == "parameters") {
      for_members(value.get_object(), [this](std::string_view name, json::value& setting) {
        read_parameter(name, setting, inference_);
      });
    } else if (key == "inputs") {
      for (json::object input : value.get_array()) {
        check_count(inference_.inputs.size(), key);
        read_input(input);
      }
    } else if (key == "outputs") {
      for (json::object output : value.get_array()) {
        check_count(wishes.outputs.size(), key);
        wishes.outputs.push_back(read_output(output));
      }
    }
  }

  static void check_count(std::size_t count, std::string_view what) {
    if (count == Limits::graph_nodes) invalid("there are more than {} {}", count, what);
  }

  void read_input(json::object& object) {
    Input input = describe_input(object);
    try {
      if (!input.dtype || !input.shape) invalid(R"(it needs a "datatype" and a "shape")");
      if (input.has_data == input.binary_bytes.has_value()) {
        invalid(R"(it needs either "data" or the parameter "binary_data_size")");
      }
      Tensor tensor = input.has_data ? read_data(object, input) : take_binary(input);
      inference_.inputs.push_back({std::move(input.name), std::move(tensor)});
    } catch (const Error& error) {
      fail(error.kind(), "input {}: {}", quote(input.name), error.what());
    }
  }

  Tensor take_binary(const Input& input) {
    const std::size_t bytes = byte_size(*input.dtype, *input.shape);
    if (bytes != input.binary_bytes) {
      invalid("{} {} takes {} bytes, and \"binary_data_size\" is {}", datatype_of(*input.dtype),
              to_string(*input.shape), bytes, *input.binary_bytes);
    }
    if (bytes > body_.size() - next_binary_) {
      invalid("it has {} bytes, and {} are left after the Inference-Header-Content-Length", bytes,
              body_.size() - next_binary_);
    }
    return body_.slice(std::exchange(next_binary_, next_binary_ + bytes), *input.dtype,
                       *input.shape);
  }

  // The data may come before its type and shape, so it has a pass of its own.
  Tensor read_data(json::object& object, const Input& input) {
    if (byte_size(DType::uint8, *input.shape) > json_bytes_ / 2) {
      invalid("its shape {} needs more values than \"data\" has", to_string(*input.shape));
    }
    const bool is_half = is_float(*input.dtype) && size_of(*input.dtype) == 2;
    Tensor tensor(is_half ? DType::float64 : *input.dtype, *input.shape);
    object.reset().value();
    json::value data = object.find_field("data");
    Filler(tensor, datatype_of(*input.dtype)).fill(data);
    tensor = convert(tensor, *input.dtype,
                     [](std::size_t index) { return fmt::format("element {}", index); });
    return lease_ ? body_.budget().hold(std::move(tensor)) : std::move(tensor);
  }

  Blocks& body_;
  std::size_t json_bytes_;
  std::size_t next_binary_;
  std::shared_ptr<void> lease_;
  Inference inference_;
};

}  // namespace

Inference read_inference(Blocks body, std::optional<std::size_t> json_bytes) {
  if (json_bytes == 0) {
    return {.raw = body.slice(0, DType::uint8, {static_cast<std::int64_t>(body.size())}),
            .wishes = {.is_binary = true}};
  }
  if (json_bytes > body.size()) {
    invalid("Inference-Header-Content-Length is {}, and the body has only {} bytes", *json_bytes,
            body.size());
  }
  try {
    return Reader(body, json_bytes.value_or(body.size())).read();
  } catch (const simdjson::simdjson_error& error) {
    invalid("the body is not a JSON object: {}", error.what());
  }
}

}  // namespace roost::protocol::http
