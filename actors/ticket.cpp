// A request from its admission to its one reply.
#include "actors/ticket.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/overloaded.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"

namespace roost {
namespace {

bool borrows(const Tensor& tensor) {
  return tensor.is_view();
}

bool borrows(const GpuTensor& tensor) {
  return tensor.data != nullptr && tensor.data.use_count() == 0;
}

bool borrows(const std::optional<Tensor>& tensor) {
  return tensor && borrows(*tensor);
}

bool borrows(const Sparse& sparse) {
  return borrows(sparse.indices) || borrows(sparse.values);
}

bool borrows(const GraphSpec& spec);
bool borrows(const Field& field);
bool borrows(const Column& column);
bool borrows(const Argument& argument);
bool borrows(const Attribute& attribute);

bool borrows(const Constant& constant) {
  return borrows(constant.value);
}

bool borrows(const OnnxModel& model) {
  return borrows(model.bytes);
}

template <class Plain>
bool borrows(const Plain& /*has_no_tensor*/) {
  return false;
}

template <class T>
bool borrows(const std::vector<T>& items) {
  return std::ranges::any_of(items, [](const T& item) { return borrows(item); });
}

template <class... Kinds>
bool borrows(const std::variant<Kinds...>& any) {
  return std::visit([](const auto& value) { return borrows(value); }, any);
}

bool borrows(const Field& field) {
  return borrows(field.tensor);
}

bool borrows(const Column& column) {
  return borrows(column.values);
}

bool borrows(const Argument& argument) {
  return borrows(argument.value);
}

bool borrows(const Attribute& attribute) {
  return borrows(attribute.value);
}

bool borrows(const GraphSpec& spec) {
  return borrows(spec.constants) ||
         std::ranges::any_of(spec.nodes, [](const Node& node) { return borrows(node.attributes); });
}

bool borrows_memory(const Request& request) {
  if (const Run* run = run_in(request)) return borrows(run->graph) || borrows(run->inputs);
  return std::visit(
      Overloaded{
          [](const Put& put) { return borrows(put.value); },
          [](const PutGraph& put) {
            return borrows(put.graph) ||
                   std::ranges::any_of(put.options.warm,
                                       [](const Example& one) { return borrows(one.inputs); });
          },
          [](const Upsert& up) {
            return borrows(up.ids) || borrows(up.vectors) || borrows(up.columns);
          },
          [](const Update& update) { return borrows(update.ids) || borrows(update.columns); },
          [](const Append& append) { return borrows(append.rows); },
          [](const OpenStream& open) { return borrows(open.graph); },
          [](const PushStream& push) { return borrows(push.inputs); },
          [](const GetRows& get) { return borrows(get.ids); },
          [](const DeleteRows& remove) { return borrows(remove.rows.ids); },
          [](const Search& search) {
            return borrows(search.queries) || borrows(search.options.ids);
          },
          [](const Distances& all) { return borrows(all.queries) || borrows(all.rows.ids); },
          [](const auto&) { return false; }},
      request);
}

}  // namespace

Ticket::Ticket(Request request, const CallOptions& options, Callback done,
               std::shared_ptr<void> place)
    : place_(std::move(place)),
      request_(std::make_shared<const Request>(std::move(request))),
      source_(options.source),
      deadline_(options.deadline),
      done_(std::move(done)) {}

bool Ticket::borrow() {
  std::uint32_t state = state_;
  do {
    if ((state & (answered | overdue)) != 0) return false;
  } while (!state_.compare_exchange_weak(state, state + borrower));
  return true;
}

void Ticket::give_back() {
  if ((state_ -= borrower) == overdue) answer(timed_out(*request_));
}

void Ticket::answer(Reply reply) {
  if ((state_.fetch_or(answered) & answered) != 0) return;
  std::exchange(done_, nullptr)(std::move(reply));
}

void Ticket::expire() {
  const bool is_borrowed = state_.fetch_or(overdue) >= borrower;
  if (!is_borrowed || !borrows_memory(*request_)) answer(timed_out(*request_));
}

Error timed_out(const Request& request) {
  const std::string& name = name_in(request);
  if (is_any_of<Wait>(request)) {
    return {ErrorKind::timeout, fmt::format("{} was not written in time", quote(name))};
  }
  return {ErrorKind::timeout, fmt::format("the request{} has passed its deadline",
                                          name.empty() ? "" : " for " + quote(name))};
}

}  // namespace roost
