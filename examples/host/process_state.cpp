// The settings of a process that a library could disturb.
#include "process_state.hpp"

#include <dlfcn.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <locale>

namespace {

namespace fs = std::filesystem;

// A real host would link CUDA. This one also has to build and run without.
template <class... Arguments>
bool cuda(const char* name, Arguments... arguments) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) return false;
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name))(arguments...) == 0;
}

std::string text_of(const fs::path& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  return text;
}

std::string field(const std::string& status, const std::string& name) {
  const std::size_t line = status.find(name + ":\t");
  if (line == std::string::npos) return "";
  const std::size_t start = line + name.size() + 2;
  return status.substr(start, status.find('\n', start) - start);
}

bool takes_signals(const std::string& status) {
  const std::string threads = field(status, "Threads");
  if (threads.empty() || threads == "0") return false;  // It has ended.
  const unsigned long long blocked = std::stoull(field(status, "SigBlk"), nullptr, 16);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGALRM, SIGCHLD}) {
    if ((blocked >> (signal - 1) & 1) == 0) return true;
  }
  return false;
}

}  // namespace

ProcessState process_state() {
  const std::string status = text_of("/proc/thread-self/status");
  ProcessState state{
      {"the signal mask", field(status, "SigBlk")},
      {"the umask", field(status, "Umask")},
      {"the limits", text_of("/proc/self/limits")},
      {"the locale", std::setlocale(LC_ALL, nullptr) + std::locale().name()},
      {"the working folder", fs::current_path()},
      {"the logger", fmt::format("{} {}", fmt::ptr(spdlog::default_logger_raw()),
                                 static_cast<int>(spdlog::default_logger_raw()->level()))},
  };
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    state[fmt::format("the handler of signal {}", signal)] =
        fmt::format("{} {}", reinterpret_cast<void*>(action.sa_handler), action.sa_flags);
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    state["the environment"].append(*entry).push_back('\n');
  }
  void* context = nullptr;
  cuda("cuCtxGetCurrent", &context);
  state["the CUDA context"] = fmt::format("{}", context);
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/task")) {
    const fs::path& thread = entry.path();
    const std::string its = text_of(thread / "status");
    if (takes_signals(its)) {
      state["the mask of thread " + thread.filename().string()] = "open, in " + field(its, "Name");
    }
  }
  return state;
}

std::vector<std::string> disturbances_since(const ProcessState& before) {
  std::vector<std::string> lines;
  for (const auto& [name, value] : process_state()) {
    if (before.contains(name) && before.at(name) == value) continue;
    lines.push_back(fmt::format("{} is now {}", name, value));
  }
  return lines;
}

void choose_gpu() {
  int count = 0;
  void* context = nullptr;
  if (cuda("cuInit", 0U) && cuda("cuDeviceGetCount", &count) &&
      cuda("cuDevicePrimaryCtxRetain", &context, count - 1)) {
    cuda("cuCtxSetCurrent", context);
  }
}
