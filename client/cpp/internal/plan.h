// A plan is the logic of one call, apart from its I/O: it sends a round of requests, looks at the
// replies, and either sends another round or has its result. The same plan can so be carried out on
// the caller's thread or in the background; see call.h.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "client/cpp/internal/request_id.h"
#include "common/wire/codec.h"
#include "common/wire/methods.h"
#include "kernels/base/status.h"
#include "sparseops/types.h"

namespace sparseops::client {

class Cluster;

// What a plan is made for. The cluster outlives the plan.
struct PlanContext {
  const Cluster& cluster;
  bool retry;
  bool async;  // the plan outlives the call's arguments, so it must copy the views that it keeps
};

struct ShardRequest {
  int shard = 0;
  Message message;
};

// Requests that are sent together, after `delay`. Each of them is retried on its own. A round
// may be empty.
struct Round {
  Rpc rpc = Rpc::kGetTable;
  std::vector<ShardRequest> requests;
  std::chrono::milliseconds delay{0};
};

// A reply for each request of a round. A timeout or a cancellation is the error of each request
// that it cut short.
using Replies = std::vector<absl::StatusOr<Message>>;

// A plan as the code that carries it out sees it. It is for one thread at a time.
class AnyPlan {
 public:
  // Returns the round to send next, or null once there is a result.
  virtual Round* round() = 0;
  virtual void Resume(const Replies& replies) = 0;

 protected:
  ~AnyPlan() = default;
};

// Either a result, or a round together with the function that makes the next plan from its replies.
template <typename T>
class Plan final : public AnyPlan {
 public:
  using Continuation = std::function<Plan(const Replies&)>;

  // NOLINTBEGIN(google-explicit-constructor): a function that makes a plan may return a result.
  Plan(absl::Status error) : result_(std::move(error)) {}
  Plan(absl::StatusOr<T> result) : result_(std::move(result)) {}
  Plan(T value) : result_(std::move(value)) {}
  // NOLINTEND(google-explicit-constructor)
  Plan(Round round, Continuation then) : round_(std::move(round)), then_(std::move(then)) {}

  // Marks the plan as that of a change, so that its Change or its error will carry the request id.
  Plan WithRequestId(std::string request_id) && {
    request_id_ = std::move(request_id);
    return std::move(*this);
  }
  const std::string& request_id() const { return request_id_; }

  // Returns a plan that carries out this one, and then the Plan<U> that `next` makes of its value.
  template <typename U, typename Next>
  Plan<U> AndThen(Next next) && {
    return std::move(*this).template Then<U>([next](const absl::StatusOr<T>& result) {
      return result.ok() ? Plan<U>(next(*result)) : Plan<U>(result.status());
    });
  }

  // The same, but `next` takes the StatusOr, and so sees errors too.
  template <typename U, typename Next>
  Plan<U> Then(Next next) && {
    if (!then_) return next(*result_);
    return {std::move(round_), [then = std::move(then_), next](const Replies& replies) {
              return then(replies).template Then<U>(next);
            }};
  }

  Round* round() override { return then_ ? &round_ : nullptr; }

  void Resume(const Replies& replies) override {
    try {
      Plan next = then_(replies);
      *this = std::move(next).WithRequestId(std::move(request_id_));
    } catch (const std::bad_alloc&) {  // the background thread has no caller who could catch it
      // CANCELLED says that the outcome of a change is unknown.
      result_ = absl::Status(IsChange(round_.rpc) ? absl::StatusCode::kCancelled
                                                  : absl::StatusCode::kResourceExhausted,
                             "the client is out of memory");
      then_ = nullptr;
    }
  }

  absl::StatusOr<T> result() && {
    if constexpr (std::is_same_v<T, Change>) {
      if (result_->ok()) result_->value().request_id = request_id_;
    }
    if (result_->ok() || request_id_.empty()) return *std::move(result_);
    return client::WithRequestId(result_->status(), request_id_);
  }

 private:
  std::optional<absl::StatusOr<T>> result_;
  Round round_;
  Continuation then_;
  std::string request_id_;
};

}  // namespace sparseops::client
