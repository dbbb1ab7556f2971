// The options of `roost serve`, and of `roost top`, which watches it.
#include "cli/parse.hpp"

namespace roost::cli {

namespace {

void add_top(CLI::App& app, const Common& common) {
  Command<TopArgs> top(app, common, "top", "Watch a node's or a cluster's load and memory",
                       "  roost top\n"
                       "  roost top --once\n"
                       "  roost top --json --interval 10 >> load.jsonl");
  top.flag("--once", top->once, "Print one report and end, as in a pipe without --interval");
  top.number<double>("--interval", "SECONDS", top->interval_seconds,
                     "The time that each report covers (default: 1)");
}

}  // namespace

void add_serve(CLI::App& app, const Common& common) {
  Command<ServeArgs> serve(
      app, common, "serve", "Run a node until SIGINT or SIGTERM",
      "  roost serve\n"
      "  roost serve --data faces/ --devices cuda:0,cuda:1 --device-memory 8GiB\n"
      "  roost serve --http 127.0.0.1:8000 --token-file token --models model_repository/\n"
      "  roost serve --listen 0.0.0.0:7700 --token-file token \\\n"
      "      --tls-cert cert.pem --tls-key key.pem");
  serve.option("--data", "FOLDER", serve->data, "Or :memory: (default: ~/.local/share/roost)");
  serve.option("--socket", "PATH", serve->socket, "Where to listen (default: at --address)");
  serve.repeated("--devices", "LIST", serve->options.devices, "Default: every GPU, else the CPU")
      ->delimiter(',');
  serve.size("--device-memory", serve->options.device_memory,
             "The most to take on each device, such as 512M or 8GiB");
  serve.size("--host-memory", serve->options.host_memory, "The most for host and cached tensors");
  serve.option("--listen", "HOST:PORT", serve->listen, "Serve TCP too, which needs --token-file");
  serve.option("--http", "HOST:PORT", serve->http, "Likewise for Triton's clients and /metrics");
  serve.option("--models", "FOLDER", serve->models, "Load a Triton repository's ONNX models");
  serve.option("--tls-cert", "FILE.pem", serve->tls_cert, "Needed for any address but loopback");
  serve.option("--tls-key", "FILE.pem", serve->tls_key, "The certificate's private key");
  serve.option("--join", "FOLDER", serve->options.join, "Be a member of the cluster of `roost up`");
  serve.option("--name", "NAME", serve->options.name, "The member's name (default: its last one)");
  serve.option("--peer-address", "HOST[:PORT]", serve->options.peer_address,
               "Where other members reach this one");
  serve.option("--log-format", "NAME", serve->log_format, "Of the log on stderr (default: text)")
      ->check(CLI::IsMember({"text", "json"}));
  serve.option("--log-level", "NAME", serve->log_level, "The least that is logged (default: info)")
      ->check(CLI::IsMember({"info", "warn", "error", "off"}));
  add_top(app, common);
}

}  // namespace roost::cli
