// The description of a stored graph in format 1. JSON would lose NaNs and text that is not UTF-8.
#include "core/pack.hpp"
#include "store/encoding.hpp"

namespace roost {

// Their members are stored in order, so a new one changes the format.
static_assert(count_fields<FieldSpec>() == 3 && count_fields<StoredGraph>() == 4 &&
              count_fields<GraphSpec>() == 5 && count_fields<GraphSettings>() == 5 &&
              count_fields<Port>() == 4 && count_fields<Constant>() == 2 &&
              count_fields<Node>() == 5 && count_fields<Attribute>() == 2 &&
              count_fields<GraphOutput>() == 2 && count_fields<Buckets>() == 2);

std::string encode_graph(const Record& record) {
  Packer packer;
  packer.put(record.fields);
  packer.put(*record.graph);
  return std::move(packer.bytes);
}

void decode_graph(std::string_view bytes, Record& record) {
  Unpacker unpacker{bytes};
  unpacker.get(record.fields);
  record.graph = std::make_shared<StoredGraph>(unpacker.next<StoredGraph>());
  if (!unpacker.rest.empty()) invalid("its description runs on past its end");
}

}  // namespace roost
