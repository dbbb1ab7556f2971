// Maps requests and replies onto the schema's structs, and back, by the position of each field.
//
// An aggregate is a struct, a vector a list, and a variant a named union. An optional is a pointer
// that may be null or, for a number, a union of Void and that number. The method for a request is
// the one whose ordinal is the request's index in `Request`.
#pragma once

#include <capnp/dynamic.h>

#include <cstddef>
#include <functional>

#include "roost/request.hpp"

namespace roost::protocol {

/// Takes over the bytes of a value that is too large for its message, and sets the `upload` or
/// `download` field of `holder`, a wire `Tensor` or `Strings`.
using SendApart = std::function<void(capnp::DynamicStruct::Builder holder, Tensor bytes)>;

/// The bytes for which the `upload` or `download` field of `holder` stands.
using ReceiveApart = std::function<Tensor(capnp::DynamicStruct::Reader holder)>;

void encode(const Request& request, capnp::DynamicStruct::Builder params, const SendApart& apart);

/// Returns the bytes of tensors and strings that it put in the message. Throws `reply` if that is
/// an `Error`, since those travel as exceptions.
std::size_t encode(const Reply& reply, capnp::DynamicStruct::Builder results,
                   const SendApart& apart);

/// The request owns its tensors, so it may outlive the message. Throws `invalid`.
Request decode_request(std::size_t method, capnp::DynamicStruct::Reader params,
                       const ReceiveApart& apart);

/// Decodes into `reply`. The tensors that `apart` returns may be filled later: call the result once
/// they are, and leave `reply` where it is until then.
std::function<void()> decode_reply(std::size_t method, capnp::DynamicStruct::Reader results,
                                   const ReceiveApart& apart, Reply& reply);

/// Part of `bytes` for a message to adopt, where possible without a copy. So `bytes` must live
/// until the message has been written.
capnp::Orphan<capnp::Data> lend_chunk(capnp::Orphanage message, const Tensor& bytes,
                                      std::size_t offset, std::size_t size);

}  // namespace roost::protocol
