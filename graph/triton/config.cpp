// Parses a config.pbtxt with protobuf's text format, skipping the fields that Roost lacks.
#include "graph/triton/config.hpp"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/triton/config.pb.h"

namespace roost::triton {
namespace {

namespace protobuf = google::protobuf;
using Tokenizer = protobuf::io::Tokenizer;
using Tokens = std::vector<Tokenizer::Token>;

constexpr int deepest = 32;

class FirstError final : public protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int /*column*/, const std::string& message) override {
    if (first_.empty()) first_ = fmt::format("config.pbtxt, line {}: {}", line + 1, message);
  }

  void check() const {
    if (!first_.empty()) invalid("{}", first_);
  }

 private:
  std::string first_;
};

Tokens tokenize(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  FirstError errors;
  protobuf::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  Tokenizer tokenizer(&input, &errors);
  tokenizer.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokenizer.set_allow_f_after_float(true);
  Tokens tokens;
  while (tokenizer.Next()) tokens.push_back(tokenizer.current());
  errors.check();
  return tokens;
}

// The parser can skip an unknown list only if a colon comes before it and it is not empty. Triton's
// own examples have neither.
std::string skippable_text(const Tokens& tokens) {
  std::string text;
  int line = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const auto ahead = [&](std::size_t by) {
      return i + by < tokens.size() ? tokens[i + by].text : "";
    };
    const bool is_word = tokens[i].type == Tokenizer::TYPE_IDENTIFIER;
    const std::size_t value = ahead(1) == ":" ? 2 : 1;
    if (is_word && ahead(value) == "[" && ahead(value + 1) == "]") {
      i += value + (ahead(value + 2) == "," || ahead(value + 2) == ";" ? 2 : 1);
      continue;
    }
    text.append(tokens[i].line - std::exchange(line, tokens[i].line), '\n');
    text += tokens[i].text + (is_word && ahead(1) == "[" ? ": " : " ");
  }
  return text;
}

// The model's own inputs and outputs stand for those listed, unless the list changes them.
std::set<std::string> ignored_fields(const Tokens& tokens) {
  std::set<std::string> ignored;
  int depth = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string& word = tokens[i].text;
    if (word == "{" || word == "[" || word == "<") ++depth;
    if (word == "}" || word == "]" || word == ">") --depth;
    if (depth > deepest) invalid("config.pbtxt is nested more than {} deep", deepest);
    if (tokens[i].type != Tokenizer::TYPE_IDENTIFIER || (i > 0 && tokens[i - 1].text == ":"))
      continue;
    const bool is_unknown = depth == 0 && word != "input" && word != "output" &&
                            ModelConfig::descriptor()->FindFieldByName(word) == nullptr;
    if (is_unknown || word == "reshape" || word == "label_filename" ||
        word == "preferred_batch_size" || word == "default_queue_policy") {
      ignored.insert(word);
    }
  }
  return ignored;
}

void check_is_onnx(const ModelConfig& config) {
  for (const std::string& kind : {config.platform(), config.backend()}) {
    if (kind.empty() || kind == "onnxruntime_onnx" || kind == "onnxruntime") continue;
    fail(ErrorKind::unsupported, "it is for {}, and only ONNX models are loaded", quote(kind));
  }
}

}  // namespace

Config parse_config(const std::string& text) {
  const Tokens tokens = tokenize(text);
  Config config{.ignored = ignored_fields(tokens)};
  FirstError errors;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(2 * deepest);
  ModelConfig parsed;
  const bool is_parsed = parser.ParseFromString(skippable_text(tokens), &parsed);
  errors.check();
  if (!is_parsed) invalid("config.pbtxt is not in protobuf's text format");
  check_is_onnx(parsed);

  config.name = parsed.name();
  config.model_file = parsed.default_model_filename();
  if (config.model_file.empty()) config.model_file = ModelConfig().default_model_filename();
  if (parsed.has_max_batch_size())
    config.settings.max_batch = std::max(parsed.max_batch_size(), 1U);
  config.settings.max_delay_seconds =
      static_cast<double>(parsed.dynamic_batching().max_queue_delay_microseconds()) / 1e6;
  const VersionPolicy& policy = parsed.version_policy();
  config.latest = policy.has_all() ? SIZE_MAX : policy.latest().num_versions();
  if (policy.has_specific()) {
    const auto& listed = policy.specific().versions();
    config.versions.emplace(listed.begin(), listed.end());
  }
  return config;
}

}  // namespace roost::triton
