// NumPy's .npz: a zip archive of .npy files. A compressed one is unpacked to a scratch file.
#include <zip.h>

#include <map>

#include "cli/files/container.hpp"
#include "cli/files/npy.hpp"
#include "cli/output.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

// Measured numbers shrink to a half or so. Only a file that is both large and nearly void is
// refused.
constexpr std::uint64_t always_unpacked_bytes = std::uint64_t{256} << 20;
constexpr std::uint64_t most_growth = 100;

class Npz : public Container {
 public:
  explicit Npz(const std::string& path)
      : Container(path),
        file_(std::make_shared<InputFile>(path)),
        stream_(std::fopen(path.c_str(), "rb")),
        budget_bytes_(std::max(always_unpacked_bytes, most_growth * file_->size())) {
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t* source = zip_source_filep_create(stream_, 0, -1, &error);
    if (source != nullptr) zip_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
    const std::string cause = file_->size() == 0 ? "it is empty" : zip_error_strerror(&error);
    zip_error_fini(&error);
    if (!zip_) zip_source_free(source);
    if (!zip_ || file_->size() == 0)
      invalid("{} is truncated, damaged or not an .npz file: {}", quote(path), cause);
    list_members();
  }

 private:
  void list_members() {
    std::set<std::string_view> seen;
    for (zip_int64_t index = 0; index < zip_get_num_entries(zip_.get(), 0); ++index) {
      zip_stat_t member;
      if (zip_stat_index(zip_.get(), index, 0, &member) != 0) {
        invalid("{} is damaged: {}", quote(path()), zip_strerror(zip_.get()));
      }
      std::string_view name = member.name;
      if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
      if (name.ends_with(".npy")) name.remove_suffix(4);
      if (!seen.insert(name).second) invalid("{} holds {} twice", quote(path()), quote(name));
      names_.emplace_back(name);
      members_.push_back(member);
    }
  }

  Array open(std::size_t part, const Wanted& /*wanted*/) override {
    if (!arrays_.contains(part)) arrays_.emplace(part, read_member(members_[part], describe(part)));
    return arrays_.at(part);
  }

  Array read_member(const zip_stat_t& member, const std::string& name) {
    if (member.comp_method == ZIP_CM_STORE) {
      unpack(member, name, nullptr);
      // libzip does not say where a member lies, but it has just read to this one's end.
      return open_npy(file_, ftello(stream_) - member.size, member.size, name);
    }
    if (!scratch_) scratch_ = std::make_shared<ScratchFile>();
    constexpr std::size_t alignment = 8;
    scratch_->append(buffer_.data(), -scratch_->size() % alignment);
    unpack(member, name, scratch_.get());
    return open_npy(scratch_, scratch_->size() - member.size, member.size, name);
  }

  // Checks a member's size and checksum, and copies it to `out` unless that is null.
  void unpack(const zip_stat_t& member, const std::string& name, ScratchFile* out) {
    if (member.size > budget_bytes_) {
      invalid(
          "{} would unpack to {}, which takes the archive past {} times its size. If you trust "
          "it, unzip it and give the .npy file",
          name, format_bytes(member.size), most_growth);
    }
    budget_bytes_ -= member.size;
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
        zip_fopen_index(zip_.get(), member.index, 0), zip_fclose);
    if (!file) invalid("cannot unpack {}: {}", name, zip_strerror(zip_.get()));

    std::uint64_t done = 0;
    Progress progress("read");
    // The read that finds the end compares the checksum.
    while (const zip_int64_t bytes = zip_fread(file.get(), buffer_.data(), buffer_.size())) {
      if (bytes < 0) invalid("{} is damaged: {}", name, zip_file_strerror(file.get()));
      done += bytes;
      if (done > member.size) break;
      if (out != nullptr) out->append(buffer_.data(), bytes);
      progress.show_bytes(done, member.size);
    }
    if (done != member.size) {
      invalid("{} is damaged: it does not have the {} bytes that the archive states", name,
              member.size);
    }
  }

  std::shared_ptr<const InputFile> file_;
  std::FILE* stream_;  ///< Owned by `zip_`.
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_{nullptr, zip_discard};
  std::vector<zip_stat_t> members_;
  std::uint64_t budget_bytes_;  ///< For all members, which may overlap in the file.
  std::shared_ptr<ScratchFile> scratch_;
  std::map<std::size_t, Array> arrays_;
  std::vector<char> buffer_ = std::vector<char>(std::size_t{1} << 18);
};

}  // namespace

std::unique_ptr<Container> open_npz(const std::string& path) {
  return std::make_unique<Npz>(path);
}

}  // namespace roost::cli
