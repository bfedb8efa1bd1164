// Macros that return from the current function when a call fails. No other public header includes
// this one, because many programs have their own macros with these names.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Evaluates an absl::Status, and returns it if it is an error.
#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status status_ = (expression); !status_.ok()) return status_; \
  } while (false)

// Evaluates an absl::StatusOr. It returns the error, or else assigns the value to `target`, which
// may be a declaration. It expands to several statements, so it needs braces after an `if`.
#define ASSIGN_OR_RETURN(target, ...) \
  SPARSEOPS_ASSIGN_OR_RETURN(SPARSEOPS_JOIN(result_, __LINE__), target, __VA_ARGS__)

#define SPARSEOPS_JOIN_(a, b) a##b
#define SPARSEOPS_JOIN(a, b) SPARSEOPS_JOIN_(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define SPARSEOPS_ASSIGN_OR_RETURN(result, target, ...) \
  auto result = (__VA_ARGS__);                          \
  if (!result.ok()) return std::move(result).status();  \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
