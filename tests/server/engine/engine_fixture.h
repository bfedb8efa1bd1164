#pragma once

#include "server/engine/engine.h"
#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {

// An engine whose tables and ops go on the back end under test.
class EngineTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override {
    auto device = GetParam().open(workers_, budget_);
    if (absl::IsUnavailable(device.status())) GTEST_SKIP() << device.status().message();
    const bool on_cpu = device.value()->name() == "cpu";
    const auto open = [&](const CudaOptions& /*options*/) { return std::move(device); };
    engine_ = Must(Engine::Open({.threads = 2,
                                 .memory_limit = 256 << 20,
                                 .max_message_bytes = 8 << 20,
                                 .device = {on_cpu ? "cpu" : "cuda", std::nullopt, open}}));
  }

  Engine& engine() { return *engine_; }

  static Optimizer Sgd() { return Must(Optimizer::Make("sgd", {{"lr", 1.0}})); }

  TablePtr Create(std::string_view name, TableSpec spec, std::string_view device = "") {
    return Must(engine_->CreateTable({name, std::move(spec), device}));
  }
  void Write(std::string_view table, const Int64s& keys, const Doubles& rows,
             std::string_view slot = "") {
    const Shape shape = {std::ssize(keys), std::ssize(rows) / std::ssize(keys)};
    Must(engine_->Write({table, Longs(keys), Floats(rows, shape), slot}));
  }
  Doubles Read(std::string_view table, const Int64s& keys, std::string_view slot = "") {
    return Values(Must(engine_->Read({table, Longs(keys), {}, slot})).tensors[0].tensor);
  }
  // A gradient row for each key.
  absl::StatusOr<Reply> Push(std::string_view table, const Int64s& keys, const Doubles& grad,
                             std::string_view request_id = "") {
    const Shape shape = {std::ssize(keys), std::ssize(grad) / std::ssize(keys)};
    return engine_->Update({.batch = {{{table}}, Longs(keys)},
                            .grads = {Floats(grad, shape)},
                            .request_id = request_id});
  }

 private:
  ReversedWorkers workers_;
  MemoryBudget budget_{0, "unused"};
  std::unique_ptr<Engine> engine_;
};

}  // namespace sparseops
