// NumPy's .npz: a zip archive of .npy files, each unpacked to a scratch file when it is needed.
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
  explicit Npz(const std::string& path) : Container(path), zip_(nullptr, zip_discard) {
    const std::size_t file_bytes = InputFile(path).size();
    budget_bytes_ = std::max(always_unpacked_bytes, most_growth * file_bytes);
    int code = ZIP_ER_NOZIP;
    if (file_bytes > 0) zip_.reset(zip_open(path.c_str(), ZIP_RDONLY, &code));
    if (!zip_) {
      zip_error_t error;
      zip_error_init_with_code(&error, code);
      const std::string cause = zip_error_strerror(&error);
      zip_error_fini(&error);
      invalid("{} is truncated, damaged or not an .npz file: {}", quote(path), cause);
    }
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
    if (!offsets_.contains(part)) offsets_[part] = unpack(members_[part], describe(part));
    return open_npy(scratch_, offsets_[part], members_[part].size, describe(part));
  }

  std::size_t unpack(const zip_stat_t& member, const std::string& name) {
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

    constexpr std::size_t alignment = 8;
    scratch_->append(buffer_.data(), -scratch_->size() % alignment);
    const std::size_t offset = scratch_->size();
    Progress progress("unpacked");
    // The read that finds the end compares the checksum.
    while (const zip_int64_t bytes = zip_fread(file.get(), buffer_.data(), buffer_.size())) {
      if (bytes < 0) invalid("{} is damaged: {}", name, zip_file_strerror(file.get()));
      scratch_->append(buffer_.data(), bytes);
      if (scratch_->size() - offset > member.size) break;
      progress.show_bytes(scratch_->size() - offset, member.size);
    }
    if (scratch_->size() - offset != member.size) {
      invalid("{} is damaged: it does not have the {} bytes that the archive states", name,
              member.size);
    }
    return offset;
  }

  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_;
  std::vector<zip_stat_t> members_;
  std::uint64_t budget_bytes_ = 0;  ///< For all members, which may overlap in the file.
  std::shared_ptr<ScratchFile> scratch_ = std::make_shared<ScratchFile>();
  std::map<std::size_t, std::size_t> offsets_;
  std::vector<char> buffer_ = std::vector<char>(std::size_t{1} << 18);
};

}  // namespace

std::unique_ptr<Container> open_npz(const std::string& path) {
  return std::make_unique<Npz>(path);
}

}  // namespace roost::cli
