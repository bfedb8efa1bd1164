// What a call does, apart from who waits for it: rounds of requests, and then a result.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/internal/method.h"
#include "kernels/base/status.h"
#include "sparseops/request_id.h"

namespace sparseops::client {

struct Request {
  int shard = 0;
  grpc::ByteBuffer message;
};

// Requests that go out together, each with retries of its own.
struct Round {
  Method method = Method::kGetTable;
  std::vector<Request> requests;
  std::chrono::milliseconds delay{0};
};

// One for each request. A timeout or a cancellation shows as the error of those that it cut short.
using Replies = std::vector<absl::StatusOr<grpc::ByteBuffer>>;

class AnyPlan {
 public:
  // Null once there is a result.
  virtual Round* round() = 0;
  virtual void Resume(const Replies& replies) = 0;

 protected:
  ~AnyPlan() = default;
};

template <typename T>
class Plan final : public AnyPlan {
 public:
  using Then = std::function<Plan(const Replies&)>;

  // NOLINTBEGIN(google-explicit-constructor): a function that makes a plan may return a result.
  Plan(absl::Status error) : result_(std::move(error)) {}
  Plan(absl::StatusOr<T> result) : result_(std::move(result)) {}
  Plan(T value) : result_(std::move(value)) {}
  // NOLINTEND(google-explicit-constructor)
  Plan(Round round, Then then) : round_(std::move(round)), then_(std::move(then)) {}

  // Any error will carry the id.
  Plan OfChange(std::string request_id) && {
    request_id_ = std::move(request_id);
    return std::move(*this);
  }
  const std::string& request_id() const { return request_id_; }

  // The plan that goes on from this one's result with `next`, which returns a Plan<U>.
  template <typename U, typename Next>
  Plan<U> AndThen(Next next) && {
    if (!then_) return result_->ok() ? Plan<U>(next(**result_)) : Plan<U>(result_->status());
    return {std::move(round_), [then = std::move(then_), next](const Replies& replies) {
              return then(replies).template AndThen<U>(next);
            }};
  }

  Round* round() override { return then_ ? &round_ : nullptr; }

  void Resume(const Replies& replies) override {
    try {
      Plan next = then_(replies);
      *this = std::move(next).OfChange(std::move(request_id_));
    } catch (const std::bad_alloc&) {  // there may be no caller on this thread to catch it
      result_ = absl::Status(IsChange(round_.method) ? absl::StatusCode::kCancelled
                                                     : absl::StatusCode::kResourceExhausted,
                             "the client is out of memory");
      then_ = nullptr;
    }
  }

  absl::StatusOr<T> result() && {
    if (result_->ok() || request_id_.empty()) return *std::move(result_);
    return WithRequestId(result_->status(), request_id_);
  }

 private:
  std::optional<absl::StatusOr<T>> result_;
  Round round_;
  Then then_;
  std::string request_id_;
};

}  // namespace sparseops::client
