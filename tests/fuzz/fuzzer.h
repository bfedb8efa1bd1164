// What a fuzz target defines, and what all of them share. fuzzer.cc joins them to libFuzzer.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "server/engine/engine.h"
#include "tests/support/faulty_disk.h"

namespace sparseops::fuzz {

// An input is a list of parts, such as messages or records. None is empty.
using Parts = std::vector<std::string>;
using Random = std::mt19937_64;

// Each target defines these three.

// Inputs that Run accepts. Called once, before the others.
std::vector<Parts> Seeds();
// An error is the product's refusal of the input. A fault ends the process.
absl::Status Run(const Parts& parts);
// Changes a part in a way that keeps its structure.
void Mutate(std::string& part, Random& random);

inline bool OneIn(int count, Random& random) { return random() % count == 0; }
auto& Pick(auto& items, Random& random) { return items[random() % std::size(items)]; }

// A small number, or one near a power of two.
int64_t EdgeValue(Random& random);
// Changes one aligned 8-byte number.
void MutateWord(std::span<char> bytes, Random& random);
// By libFuzzer's own rules.
void MutateBytes(std::string& bytes);

// A small one. Without a disk it keeps nothing.
absl::StatusOr<std::unique_ptr<Engine>> OpenEngine(const std::shared_ptr<FaultyDisk>& disk = {},
                                                   Shard shard = {});
// Makes each kind of call on each table, since a table that was let in must be safe to use.
void UseTables(Engine& engine);

// Ends the process if it is not OK.
void Require(const absl::Status& status);

}  // namespace sparseops::fuzz
