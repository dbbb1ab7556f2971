// One encoder and one decoder for every request and reply, over Cap'n Proto's dynamic interface.
#include "protocol/codec.hpp"

#include <algorithm>
#include <bit>
#include <type_traits>
#include <utility>

#include "core/fail.hpp"
#include "core/fields.hpp"
#include "protocol/packed_strings.hpp"
#include "roost/limits.hpp"

namespace roost::protocol {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors travel as they lie in memory");

using capnp::DynamicList;
using capnp::DynamicStruct;
using capnp::DynamicValue;
using Member = capnp::StructSchema::Field;

template <class T>
constexpr bool has_timeout = requires {
  typename T::Result;
};

// Positions in the wire's `Tensor`, `GpuTensor`, `Strings` and `OnnxModel`.
enum : unsigned { tensor_dtype = 0, tensor_shape = 1, tensor_data = 2, held_inline = 0 };

// The method `explain` takes the parameters of `run` as its own.
template <class T, class Visitor>
void with_wire_fields(T& value, Visitor visit) {
  if constexpr (std::is_same_v<std::remove_const_t<T>, Explain>) {
    with_fields(value.run, [&](auto&... of_run) { visit(of_run..., value.profile); });
  } else {
    with_fields(value, visit);
  }
}

capnp::StructSchema::FieldList fields_of(capnp::StructSchema schema, std::size_t expected) {
  auto fields = schema.getFields();
  if (fields.size() != expected) {
    fail(ErrorKind::internal, "the schema's {} has {} fields, and its C++ twin {}",
         schema.getShortDisplayName().cStr(), fields.size(), expected);
  }
  return fields;
}

Member timeout_in(capnp::StructSchema params) {
  const auto fields = params.getFields();
  return fields[fields.size() - 1];
}

// Calls `visit` with the type at `index` in a variant.
template <class Variant, std::size_t first = 0, class Visitor>
void with_alternative(std::size_t index, Visitor visit) {
  if constexpr (first == std::variant_size_v<Variant>) {
    fail(ErrorKind::internal, "the schema has an alternative {} that C++ lacks", index);
  } else if (index == first) {
    visit(std::type_identity<std::variant_alternative_t<first, Variant>>());
  } else {
    with_alternative<Variant, first + 1>(index, visit);
  }
}

class Encoder {
 public:
  explicit Encoder(const Sending& sending) : sending_(sending) {}

  [[nodiscard]] std::size_t inline_bytes() const { return inline_bytes_; }

  template <class T>
  void fill(DynamicStruct::Builder to, const T& value) {
    with_wire_fields(value, [&](const auto&... members) {
      [[maybe_unused]] const auto fields =
          fields_of(to.getSchema(), sizeof...(members) + has_timeout<T>);
      [[maybe_unused]] unsigned index = 0;
      (set(to, fields[index++], members), ...);
    });
  }

  void fill(DynamicStruct::Builder to, const Tensor& tensor) {
    const auto fields = to.getSchema().getFields();
    set(to, fields[tensor_dtype], tensor.dtype());
    set(to, fields[tensor_shape], tensor.shape());
    if (!take_room(tensor.bytes())) return sending_.apart(to, tensor);
    to.set(fields[tensor_data], data_of(tensor.data(), tensor.bytes()));
  }

  void fill(DynamicStruct::Builder to, const GpuTensor& tensor) {
    const auto fields = to.getSchema().getFields();
    set(to, fields[tensor_dtype], tensor.dtype);
    set(to, fields[tensor_shape], tensor.shape);
    sending_.gpu(to, tensor);
  }

  void fill(DynamicStruct::Builder to, const Strings& strings) {
    // A pointer, a terminator and padding come with each.
    std::size_t bytes = strings.size() * 2 * sizeof(capnp::word);
    for (const std::string& text : strings) bytes += text.size();
    if (!take_room(bytes)) return sending_.apart(to, pack_strings(strings));
    set(to, to.getSchema().getFields()[held_inline], strings);
  }

  void fill(DynamicStruct::Builder to, const OnnxModel& model) {
    if (!take_room(model.bytes.bytes())) return sending_.apart(to, model.bytes);
    to.set(to.getSchema().getFields()[held_inline],
           data_of(model.bytes.data(), model.bytes.bytes()));
  }

  template <class... Types>
  void fill(DynamicStruct::Builder to, const std::variant<Types...>& value) {
    const Member field = fields_of(to.getSchema(), sizeof...(Types))[value.index()];
    std::visit([&](const auto& chosen) { set(to, field, chosen); }, value);
  }

  static void fill(DynamicStruct::Builder /*to*/, const Error& error) { throw error; }

 private:
  template <class T>
  void set(DynamicStruct::Builder to, Member field, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      to.set(field, capnp::DynamicEnum(field.getType().asEnum(), static_cast<uint16_t>(value)));
    } else if constexpr (is_plain<T>) {
      to.set(field, plain(value));
    } else if constexpr (is_a<T, std::optional>) {
      if (!value) return;
      if constexpr (std::is_scalar_v<typename T::value_type>) {
        auto choice = to.init(field).as<DynamicStruct>();
        set(choice, fields_of(choice.getSchema(), 2)[1], *value);
      } else {
        set(to, field, *value);
      }
    } else if constexpr (is_a<T, std::vector>) {
      if constexpr (std::is_same_v<T, Strings>) {
        if (field.getType().isStruct()) return fill(to.init(field).as<DynamicStruct>(), value);
      }
      fill_list(to.init(field, value.size()).template as<DynamicList>(), value);
    } else {
      fill(to.init(field).as<DynamicStruct>(), value);
    }
  }

  template <class T>
  void fill_list(DynamicList::Builder list, const std::vector<T>& items) {
    for (unsigned i = 0; i < list.size(); ++i) {
      if constexpr (is_plain<T>) {
        list.set(i, plain(items[i]));
      } else if constexpr (is_a<T, std::vector>) {
        fill_list(list.init(i, items[i].size()).template as<DynamicList>(), items[i]);
      } else {
        fill(list[i].template as<DynamicStruct>(), items[i]);
      }
    }
  }

  template <class T>
  static constexpr bool is_plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

  static DynamicValue::Reader plain(const DynamicValue::Reader& number) { return number; }
  static DynamicValue::Reader plain(const std::string& text) {
    return capnp::Text::Reader(text.c_str(), text.size());
  }

  bool take_room(std::size_t bytes) {
    if (bytes > std::min(sending_.inline_value_bytes, Limits::inline_bytes - inline_bytes_))
      return false;
    inline_bytes_ += bytes;
    return true;
  }

  const Sending& sending_;
  std::size_t inline_bytes_ = 0;
};

// Each function is given the name of the field that it reads, for its errors.
class Decoder {
 public:
  explicit Decoder(const Receiving& receiving) : receiving_(receiving) {}

  template <class T>
  void fill(DynamicStruct::Reader from, const char* /*name*/, T& value) {
    with_wire_fields(value, [&](auto&... members) {
      [[maybe_unused]] const auto fields =
          fields_of(from.getSchema(), sizeof...(members) + has_timeout<T>);
      [[maybe_unused]] unsigned index = 0;
      (get(from, fields[index++], members), ...);
    });
  }

  void fill(DynamicStruct::Reader from, const char* name, Tensor& tensor) {
    const auto fields = from.getSchema().getFields();
    DType dtype{};
    Shape shape;
    get(from, fields[tensor_dtype], dtype);
    get(from, fields[tensor_shape], shape);
    const auto expect = [&, needed = byte_size(dtype, shape)](std::size_t bytes) {
      if (bytes == needed) return;
      invalid("`{}` has {} bytes of data, but {} of shape {} takes {}", name, bytes,
              to_string(dtype), to_string(shape), needed);
    };
    if (chosen(from, name).getIndex() == tensor_data) {
      const auto data = from.get(fields[tensor_data]).as<capnp::Data>();
      expect(data.size());
      tensor = Tensor(dtype, std::move(shape));
      std::copy_n(bytes_of(data).data(), data.size(), tensor.data());
    } else {
      const auto bytes = std::make_shared<Tensor>(receiving_.apart(from));
      expect(bytes->bytes());
      tensor = Tensor(dtype, std::move(shape), {bytes, bytes->data()});
    }
  }

  void fill(DynamicStruct::Reader from, const char* /*name*/, GpuTensor& tensor) {
    const auto fields = from.getSchema().getFields();
    get(from, fields[tensor_dtype], tensor.dtype);
    get(from, fields[tensor_shape], tensor.shape);
    tensor = receiving_.gpu(from, tensor.dtype, tensor.shape);
  }

  void fill(DynamicStruct::Reader from, const char* name, Strings& strings) {
    const Member field = chosen(from, name);
    if (field.getIndex() == held_inline) return get(from, field, strings);
    packed_.emplace_back(receiving_.apart(from), &strings);
  }

  void fill(DynamicStruct::Reader from, const char* name, OnnxModel& model) {
    const Member field = chosen(from, name);
    if (field.getIndex() != held_inline) {
      model.bytes = receiving_.apart(from);
    } else {
      const auto bytes = bytes_of(from.get(field).as<capnp::Data>());
      model.bytes = Tensor::view(DType::uint8, {std::ssize(bytes)}, bytes.data()).clone();
    }
  }

  template <class... Types>
  void fill(DynamicStruct::Reader from, const char* name, std::variant<Types...>& value) {
    const Member field = chosen(from, name);
    with_alternative<std::variant<Types...>>(field.getIndex(), [&]<class T>(std::type_identity<T>) {
      get(from, field, value.template emplace<T>());
    });
  }

  /// What is left to do once the bytes that travel apart have arrived.
  std::function<void()> rest() {
    return [packed = std::move(packed_)] {
      for (const auto& [bytes, strings] : packed) *strings = unpack_strings(bytes);
    };
  }

 private:
  template <class T>
  void get(DynamicStruct::Reader from, Member field, T& value) {
    read(from.get(field), field.getProto().getName().cStr(), value);
  }

  template <class T>
  void get(DynamicStruct::Reader from, Member field, std::optional<T>& value) {
    if constexpr (std::is_scalar_v<T>) {
      const auto choice = from.get(field).as<DynamicStruct>();
      const Member which = chosen(choice, field.getProto().getName().cStr());
      if (which.getIndex() == 1) get(choice, which, value.emplace());
    } else if (from.has(field)) {
      get(from, field, value.emplace());
    }
  }

  template <class T>
  void read(const DynamicValue::Reader& from, const char* name, T& value) {
    if constexpr (std::is_enum_v<T>) {
      const auto number = from.as<capnp::DynamicEnum>();
      if (number.getEnumerant() == nullptr) invalid("unknown {} number {}", name, number.getRaw());
      value = static_cast<T>(number.getRaw());
    } else if constexpr (std::is_arithmetic_v<T>) {
      value = from.as<T>();
    } else if constexpr (std::is_same_v<T, std::string>) {
      const auto text = from.as<capnp::Text>();
      value.assign(text.begin(), text.size());
    } else if constexpr (is_a<T, std::vector>) {
      if constexpr (std::is_same_v<T, Strings>) {
        if (from.getType() == DynamicValue::STRUCT) {
          return fill(from.as<DynamicStruct>(), name, value);
        }
      }
      const auto list = from.as<DynamicList>();
      if (list.getSchema().getElementType().isStruct()) count_structs(name, list.size());
      value.resize(list.size());
      for (unsigned i = 0; i < list.size(); ++i) read(list[i], name, value[i]);
    } else {
      fill(from.as<DynamicStruct>(), name, value);
    }
  }

  void count_structs(const char* name, std::size_t count) {
    if (count > Limits::struct_list) {
      invalid("`{}` has {} elements; the limit is {}", name, count, Limits::struct_list);
    }
    structs_ += count;
    if (structs_ > Limits::message_structs) {
      invalid("the message's lists hold more than {} structs", Limits::message_structs);
    }
  }

  static Member chosen(DynamicStruct::Reader from, const char* name) {
    KJ_IF_MAYBE (field, from.which()) return *field;
    invalid("`{}` holds an unknown member of its union", name);
  }

  const Receiving& receiving_;
  std::vector<std::pair<Tensor, Strings*>> packed_;
  std::size_t structs_ = 0;
};

}  // namespace

void encode(const Request& request, DynamicStruct::Builder params, const Sending& sending) {
  std::visit([&](const auto& value) { Encoder(sending).fill(params, value); }, request);
}

std::size_t encode(const Reply& reply, DynamicStruct::Builder results, const Sending& sending) {
  Encoder encoder(sending);
  std::visit([&](const auto& value) { encoder.fill(results, value); }, reply);
  return encoder.inline_bytes();
}

Request decode_request(std::size_t method, DynamicStruct::Reader params,
                       const Receiving& receiving) {
  Request request;
  Decoder decoder(receiving);
  with_alternative<Request>(method, [&]<class R>(std::type_identity<R>) {
    decoder.fill(params, "request", request.emplace<R>());
  });
  decoder.rest()();
  return request;
}

std::function<void()> decode_reply(std::size_t method, DynamicStruct::Reader results,
                                   const Receiving& receiving, Reply& reply) {
  Decoder decoder(receiving);
  with_alternative<Request>(method, [&]<class R>(std::type_identity<R>) {
    decoder.fill(results, "reply", reply.emplace<typename R::Result>());
  });
  return decoder.rest();
}

void encode_deadline(Deadline deadline, DynamicStruct::Builder params) {
  const Deadline now = Deadline::clock::now();
  params.set(timeout_in(params.getSchema()), Seconds(std::max(deadline, now) - now).count());
}

Deadline decode_deadline(DynamicStruct::Reader params) {
  return deadline_after(Seconds(params.get(timeout_in(params.getSchema())).as<double>()));
}

capnp::Orphan<capnp::Data> lend(capnp::Orphanage message, const Tensor& bytes) {
  const auto chunk = data_of(bytes.data(), bytes.bytes());
  // A message is made of whole, aligned words.
  const bool whole =
      (reinterpret_cast<std::uintptr_t>(chunk.begin()) | chunk.size()) % sizeof(capnp::word) == 0;
  return whole ? message.referenceExternalData(chunk) : message.newOrphanCopy(chunk);
}

}  // namespace roost::protocol
