#pragma once

#include "server/engine/engine.h"
#include "tests/server/engine/features.h"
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

  TablePtr Create(const std::string& name, const ParsedSpec& spec, const std::string& device = "") {
    Must(engine_->CreateTable({name, Unparse(spec), device}));
    return Must(engine_->FindTable(name));
  }
  void Write(const std::string& table, const Int64s& keys, const Doubles& rows,
             const std::string& slot = "") {
    const Shape shape = {std::ssize(keys), std::ssize(rows) / std::ssize(keys)};
    Must(engine_->Write({table, Longs(keys), Floats(rows, shape), slot}));
  }
  Doubles Read(const std::string& table, const Int64s& keys, const std::string& slot = "") {
    return Values(Must(engine_->Read({table, Longs(keys), {}, slot})).tensors[0].tensor);
  }
  // A gradient row for each key.
  absl::StatusOr<api::Reply> Push(const std::string& table, const Int64s& keys, const Doubles& grad,
                                  const std::string& request_id = "") {
    const Shape shape = {std::ssize(keys), std::ssize(grad) / std::ssize(keys)};
    return engine_->Update({.batch = {Features({{table}}), Longs(keys)},
                            .grads = {Floats(grad, shape)},
                            .request_id = request_id});
  }

 private:
  ReversedWorkers workers_;
  MemoryBudget budget_{0, "unused"};
  std::unique_ptr<Engine> engine_;
};

}  // namespace sparseops
