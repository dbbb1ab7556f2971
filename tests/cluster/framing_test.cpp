// Frames carry any messages, in order within a lane, however the stream is cut.
#include "cluster/transport/framing.hpp"

#include <map>
#include <random>

#include "tests/support/errors.hpp"

namespace roost::cluster::transport {
namespace {

Strings parts_of(const Packet& packet) {
  Strings parts{packet.head};
  for (const Tensor& body : packet.bodies)
    parts.emplace_back(reinterpret_cast<const char*>(body.data()), body.bytes());
  return parts;
}

Packet random_packet(std::mt19937& random) {
  const auto bytes = [&] {
    const std::size_t sizes[] = {0, random() % 20, frame_bytes - random() % 64, random() % 200'000};
    std::vector<std::uint8_t> made(sizes[random() % 4]);
    for (std::size_t at = 0; at < made.size(); at += 1 + at / 8) made[at] = random();
    return made;
  };
  const auto head = bytes();
  Packet packet{std::string(reinterpret_cast<const char*>(head.data()), head.size())};
  for (std::size_t left = random() % 4; left > 0; --left) packet.bodies.emplace_back(bytes());
  return packet;
}

std::vector<Message> drain(Outbox& outbox, Inbox& inbox) {
  std::string frames;
  outbox.fill(frames);
  std::vector<Message> arrived;
  inbox.take(frames, arrived);
  return arrived;
}

std::vector<Message> read(const FrameHeader& header, const std::vector<std::uint64_t>& numbers) {
  std::vector<Message> arrived;
  Inbox inbox;
  inbox.take({reinterpret_cast<const char*>(&header), sizeof header}, arrived);
  inbox.take({reinterpret_cast<const char*>(numbers.data()), numbers.size() * 8}, arrived);
  return arrived;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(framing)

BOOST_AUTO_TEST_CASE(all_that_is_not_withdrawn_arrives_once_and_in_its_lanes_order) {
  constexpr std::uint64_t count = 600;
  std::mt19937 random(1);
  Outbox outbox;
  Inbox inbox;
  std::vector<Outbox::Ticket> tickets;
  std::map<std::uint64_t, Packet> expected;
  std::vector<Message> arrived;
  while (tickets.size() < count || outbox.waiting_bytes() > 0) {
    for (std::uint64_t id = tickets.size(); id < count && random() % 4 == 0; ++id) {
      expected[id] = random_packet(random);
      tickets.push_back(outbox.add({Kind::call, id, expected[id]}, id % 4));
    }
    if (const std::uint64_t id = tickets.size() - random() % 50;
        id < tickets.size() && outbox.withdraw(tickets[id]))
      expected.erase(id);
    std::string frames;
    outbox.fill(frames);
    BOOST_TEST(frames.size() < 2 * frame_bytes);
    for (std::size_t at = 0, size = 0; at < frames.size(); at += size) {
      size = 1 + random() % (at < 64 ? 9 : 9000);
      inbox.take(std::string_view(frames).substr(at, size), arrived);
    }
  }
  BOOST_TEST(arrived.size() == expected.size());
  BOOST_CHECK(arrived.size() > count / 2 && arrived.size() < count);
  std::map<std::uint64_t, std::uint64_t> last_on_lane;
  for (const Message& message : arrived) {
    BOOST_CHECK(parts_of(message.packet) == parts_of(expected.at(message.id)));
    expected.erase(message.id);
    if (message.id % 4 != 0)
      BOOST_TEST(std::exchange(last_on_lane[message.id % 4], message.id) < message.id);
  }
}

BOOST_AUTO_TEST_CASE(neither_small_nor_large_messages_starve) {
  Outbox outbox;
  Inbox inbox;
  const Packet large{"", {std::vector<std::uint8_t>(3 * frame_bytes)}};
  for (std::uint64_t id = 0; id < 20; ++id) outbox.add({Kind::call, id, large}, 0);
  for (int turn = 0; turn < 40; ++turn) drain(outbox, inbox);
  outbox.add({Kind::call, 100}, 0);
  const auto next = drain(outbox, inbox);
  BOOST_CHECK(!next.empty() && next[0].id == 100);

  std::size_t large_ones = 0;
  for (std::uint64_t id = 101; id < 200; ++id) {
    outbox.add({Kind::call, id, {std::string(frame_bytes - 32, 'x')}}, 0);
    for (const Message& message : drain(outbox, inbox)) large_ones += message.id < 20;
  }
  BOOST_TEST(large_ones > 15);
}

BOOST_AUTO_TEST_CASE(bytes_that_are_no_message_are_refused) {
  BOOST_TEST(read({Kind::call, 16, 1}, {1, 0}).size() == 1);
  CHECK_FAILS(read({Kind{77}, 16, 1}, {1, 0}), invalid, "frame");
  CHECK_FAILS(read({Kind::call, 1 << 30, 1}, {}), invalid, "frame");
  CHECK_FAILS(read({Kind::call, 24, 1}, {1, 0, 0}), invalid, "more than");
  for (const std::uint64_t size : {std::uint64_t{1} << 62, ~std::uint64_t{0}}) {
    BOOST_TEST(read({Kind::call, 24, 1}, {1, size, 0}).empty());
    BOOST_TEST(read({Kind::call, 32, 1}, {2, 0, size, 0}).empty());
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::cluster::transport
