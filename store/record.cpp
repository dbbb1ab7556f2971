// Checks a put, and describes what it stores.
#include "store/record.hpp"

#include <numeric>
#include <set>

#include "core/fail.hpp"
#include "core/overloaded.hpp"
#include "core/text.hpp"
#include "roost/limits.hpp"

namespace roost {
namespace {

FieldSpec spec_of(std::string name, const AnyTensor& any) {
  FieldSpec spec = std::visit(Overloaded{[](const Tensor& tensor) {
                                           return FieldSpec{{}, tensor.dtype(), tensor.shape()};
                                         },
                                         [](const GpuTensor& tensor) {
                                           return FieldSpec{{}, tensor.dtype, tensor.shape};
                                         }},
                              any);
  (void)spec.bytes();  // Refuses an impossible shape.
  spec.name = std::move(name);
  return spec;
}

std::vector<FieldSpec> specs_of(const Tuple& tuple) {
  if (tuple.size() > Limits::tuple_fields) {
    invalid("the tuple has {} fields; the limit is {}", tuple.size(), Limits::tuple_fields);
  }
  std::vector<FieldSpec> specs;
  std::set<std::string_view> names;
  for (const auto& [name, tensor] : tuple) {
    check_name("field", name);
    if (!names.insert(name).second) invalid("field {} is given twice", quote(name));
    specs.push_back(spec_of(name, tensor));
  }
  return specs;
}

}  // namespace

std::size_t Record::field_bytes() const {
  return std::transform_reduce(fields.begin(), fields.end(), std::size_t{0}, std::plus(),
                               [](const FieldSpec& field) { return field.bytes(); });
}

Record record_for(const Put& put) {
  Record record{.name = put.name, .place = put.options.place};
  to_string(record.place);  // Refuses a number that is no place.
  if (const auto* tuple = std::get_if<Tuple>(&put.value)) {
    record.kind = ObjectKind::tuple;
    record.fields = specs_of(*tuple);
  } else {
    record.fields = {spec_of("", tensors_of(put.value)[0])};
  }
  if (const auto ttl = put.options.ttl_seconds) {
    const std::chrono::duration<double> life(*ttl);
    if (!(*ttl > 0 && life <= Limits::longest_time)) {
      invalid("the ttl is {} s, but must be above 0 and at most 100 years", *ttl);
    }
    record.expires = Record::Clock::now() + std::chrono::ceil<Record::Clock::duration>(life);
  }
  record.device_was_named = put.options.device.has_value();
  return record;
}

std::vector<AnyTensor> tensors_of(const Value& value) {
  std::vector<AnyTensor> tensors;
  std::visit(Overloaded{[&](const Tuple& tuple) {
                          for (const Field& field : tuple) tensors.push_back(field.tensor);
                        },
                        [&](const auto& tensor) { tensors.emplace_back(tensor); }},
             value);
  return tensors;
}

Tensor on_host(const AnyTensor& tensor) {
  const auto* gpu = std::get_if<GpuTensor>(&tensor);
  return gpu != nullptr ? to_host(*gpu) : std::get<Tensor>(tensor);
}

}  // namespace roost
