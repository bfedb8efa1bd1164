// This is the client's only use of grpc::internal, and it does what a generated stub does. gRPC's
// public generic stub cannot use registered methods, which make each call cheaper.
#include "client/cpp/internal/channel.h"

#include <grpcpp/impl/rpc_method.h>
#include <grpcpp/support/async_unary_call.h>

#include <vector>

namespace sparseops::client {
namespace {

using grpc::internal::RpcMethod;

void OpenStream(grpc::Channel& channel, const RpcMethod& method, Attempt& attempt, Queue& queue) {
  using Factory =
      grpc::internal::ClientAsyncReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>;
  attempt.stream.reset(
      Factory::Create(&channel, queue.get(), method, &attempt.context, /*start=*/true, &attempt));
}

}  // namespace

struct Channel::Methods {
  RpcMethod session;
  std::vector<RpcMethod> by_rpc;
};

Channel::Channel(std::shared_ptr<grpc::Channel> channel)
    : channel_(std::move(channel)),
      methods_(new Methods{{kSessionPath, RpcMethod::BIDI_STREAMING, channel_}}) {
  for (const RpcInfo& rpc : kRpcs) {
    methods_->by_rpc.emplace_back(
        rpc.path, rpc.streams ? RpcMethod::BIDI_STREAMING : RpcMethod::NORMAL_RPC, channel_);
  }
}

Channel::~Channel() = default;

void Channel::StartCall(Rpc rpc, const grpc::ByteBuffer& request, Attempt& attempt,
                        Queue& queue) const {
  auto* const reader = grpc::internal::ClientAsyncResponseReaderHelper::Create<grpc::ByteBuffer>(
      channel_.get(), queue.get(), methods_->by_rpc[static_cast<size_t>(rpc)], &attempt.context,
      request);
  reader->StartCall();
  reader->Finish(&attempt.reply.encoded, &attempt.status, &attempt);
}

void Channel::StartStream(Rpc rpc, Attempt& attempt, Queue& queue) const {
  OpenStream(*channel_, methods_->by_rpc[static_cast<size_t>(rpc)], attempt, queue);
}

void Channel::StartSession(Attempt& attempt, Queue& queue) const {
  OpenStream(*channel_, methods_->session, attempt, queue);
}

}  // namespace sparseops::client
