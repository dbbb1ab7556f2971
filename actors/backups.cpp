// The backups that callers are reading.
#include "actors/backups.hpp"

#include <random>

#include "core/fail.hpp"

namespace roost {
namespace {

constexpr std::chrono::milliseconds piece_estimate{5};

void write_object(const SharedRecord& record, std::vector<Answer>& parts, BackupWriter& writer) {
  if (const Failure failure = first_failure(parts)) throw Error(*failure);
  std::uint32_t field = 0;
  for (Answer& part : parts) {
    if (part.change) {
      encode(*std::exchange(part.change, std::nullopt), writer);
    } else {
      const Reply dumped = std::exchange(part.reply, {});
      for (const Field& each : std::get<Tuple>(std::get<Fetched>(dumped).value)) {
        encode_field(record->version, field++, on_host(each.tensor), writer);
      }
    }
  }
  encode(Binding{record}, writer);
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Flow Backups::read(SharedTicket ticket) {
  std::shared_ptr<Backup> backup;
  try {
    const auto [id, abandon] = std::get<ReadBackup>(ticket->request());
    if (abandon) {
      shelf_->take(id);
      co_return ticket->answer(BackupPiece{id, Tensor(DType::uint8, {0}), true});
    }
    backup = id == 0 ? begin() : resume(id);
  } catch (...) {
    co_return ticket->answer(current_error());
  }

  ++being_read_;
  Failure failure;
  BackupWriter& writer = backup->writer;
  while (!failure && !writer.has_piece()) {
    if (backup->snapshot) {
      const auto read = steps_.run(piece_estimate, [&] {
        while (backup->snapshot && !writer.has_piece()) {
          const bool has_more = backup->snapshot([&](std::string_view key, std::string_view value) {
            if (key.starts_with(record_prefix))
              backup->missing.erase(std::string(key.substr(record_prefix.size())));
            writer.put(key, value);
          });
          if (!has_more) backup->snapshot = nullptr;
        }
      });
      failure = co_await read;
    } else if (backup->missing.empty()) {
      writer.finish();
      backup->is_finished = true;
    } else {
      const SharedRecord record = steps_.parts().directory.find(*backup->missing.begin());
      backup->missing.erase(backup->missing.begin());
      if (!record) continue;
      const auto reading =
          steps_.ask(errands_for(ticket->shared_request(), record, Step::dump, ticket));
      std::vector<Answer> parts = co_await reading;
      const auto writing =
          steps_.run(std::chrono::seconds(1), [&] { write_object(record, parts, writer); });
      failure = co_await writing;
    }
  }
  --being_read_;

  if (failure) co_return ticket->answer(*failure);
  BackupPiece piece{backup->id, writer.take_piece()};
  piece.last = backup->is_finished && !writer.has_piece();
  if (!piece.last && !ticket->is_answered()) shelve(backup);
  backup = nullptr;
  ticket->answer(std::move(piece));
}

std::shared_ptr<Backups::Backup> Backups::Shelf::take(std::uint64_t id) {
  const std::lock_guard lock(mutex);
  auto found = backups.extract(id);
  return found.empty() ? nullptr : std::move(found.mapped());
}

std::shared_ptr<Backups::Backup> Backups::begin() {
  {
    const std::lock_guard lock(shelf_->mutex);
    if (shelf_->backups.size() + being_read_ >= Limits::open_backups) {
      fail(ErrorKind::overloaded, "{} backups are open; one that is not read for {} s is dropped",
           Limits::open_backups, Limits::backup_idle.count());
    }
  }
  auto backup = std::make_shared<Backup>();
  // Random, so that an id from before a restart does not continue someone else's backup.
  std::random_device random;
  backup->id = std::uniform_int_distribution<std::uint64_t>(1, INT64_MAX)(random);
  if (steps_.parts().disk != nullptr) backup->snapshot = steps_.parts().disk->snapshot();
  for (const SharedRecord& record : steps_.parts().directory.list("")) {
    backup->missing.insert(record->name);
  }
  return backup;
}

std::shared_ptr<Backups::Backup> Backups::resume(std::uint64_t id) {
  std::shared_ptr<Backup> backup = shelf_->take(id);
  if (!backup) fail(ErrorKind::not_found, "backup {} has ended, or is being read", id);
  backup->idle = nullptr;
  return backup;
}

void Backups::shelve(const std::shared_ptr<Backup>& backup) {
  const std::lock_guard lock(shelf_->mutex);
  backup->idle = steps_.parts().timer.set(deadline_after(Limits::backup_idle),
                                          [shelf = std::weak_ptr(shelf_), id = backup->id] {
                                            if (const auto kept = shelf.lock()) kept->take(id);
                                          });
  shelf_->backups.emplace(backup->id, backup);
}

}  // namespace roost
