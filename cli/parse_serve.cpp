// The options of `roost serve`.
#include "cli/parse.hpp"

namespace roost::cli {

void add_serve(CLI::App& app, const Common& common) {
  Command<ServeArgs> serve(
      app, common, "serve", "Run a node until SIGINT or SIGTERM",
      "  roost serve\n"
      "  roost serve --data faces/ --devices cuda:0,cuda:1 --device-memory 8GiB\n"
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
  serve.option("--tls-cert", "FILE.pem", serve->tls_cert, "Needed for any address but loopback");
  serve.option("--tls-key", "FILE.pem", serve->tls_key, "The certificate's private key");
  serve.option("--join", "FOLDER", serve->options.join, "Be a member of the cluster of `roost up`");
  serve.option("--name", "NAME", serve->options.name, "The member's name (default: its last one)");
  serve.option("--peer-address", "HOST[:PORT]", serve->options.peer_address,
               "Where other members reach this one");
}

}  // namespace roost::cli
