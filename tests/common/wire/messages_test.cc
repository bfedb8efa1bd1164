// Each message has every field set, and must come back the same from the api's types.
#include "common/wire/messages.h"

#include <google/protobuf/text_format.h>
#include <google/protobuf/util/message_differencer.h>
#include <gtest/gtest.h>

#include "common/wire/methods.h"

namespace sparseops {
namespace {

template <typename Wire>
void ExpectRoundTrip(const std::string& text) {
  Wire sent;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &sent)) << text;
  Wire consumed = sent;
  Wire received;
  FeatureStorage features;
  if constexpr (requires { FromWire(consumed, features); }) {
    ToWire(FromWire(consumed, features).value(), received);
  } else {
    ToWire(FromWire(consumed).value(), received);
  }
  EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(sent, received))
      << received.DebugString();
}

const std::string kExpected = " expected { tag: 1 confirmed: 2 any_name: true } ";
const std::string kSpec = R"(
    spec { dim: 1 rows: 2 dtype: "float16" max_rows: 3 ttl: 4 admit_after: 5
           optimizer { name: "sgd" settings { key: "lr" value { float_value: 6 } } }
           init { kind: KIND_NORMAL low: 7 high: 8 stddev: 9 seed: 10 }
           defaults { pooling: "max" padding_key: 0 missing: "zeros" } } )";
const std::string kFeatures = R"(
    features { table: "plain" }
    features { table: "a name too long to be stored inline" pooling: POOLING_SUM padding_key: 0
               no_padding: true largest_key: 0 )" +
                              kExpected + "} ";

TEST(Messages, CallsOnTablesSurviveTheRoundTrip) {
  ExpectRoundTrip<v1::CreateTableRequest>(
      kSpec + R"(name: "t" device: "cpu" exist_ok: true origin: 0 request_id: "id")");
  ExpectRoundTrip<v1::AlterTableRequest>(
      kSpec + kExpected + R"(name: "t" fields: ["ttl", "missing"] request_id: "id")");
  ExpectRoundTrip<v1::RenameTableRequest>(
      R"(name: "t" new_name: "u" replace: true tags: [1, 0] request_id: "id")");
  ExpectRoundTrip<v1::DropTableRequest>(R"(name: "t" request_id: "id")");
  ExpectRoundTrip<v1::ListTablesRequest>(R"(names: ["t", "u"] missing_ok: true)");
  const std::string info = kSpec + R"(
      name: "t" device: "cpu" size: 1 bytes: 2 step: 3 read_only: true version: 4 lookups: 5
      misses: 6 evictions: 7 origin: 8 tag: 9 changes: 10 confirmed: 11 unaltered: true)";
  ExpectRoundTrip<v1::ListTablesReply>("importing: true tables {" + info + "}");
  ExpectRoundTrip<v1::ImportReply>("repeated: true tables { max_error: 1 rms_error: 2 info {" +
                                   info + "}}");
}

TEST(Messages, CallsOnRowsSurviveTheRoundTrip) {
  const std::string lookup = kFeatures + "missing: MISSING_INITIAL dtype: DATA_TYPE_FLOAT16";
  const std::string update = kFeatures + "lr: 0 in_order: true";
  const std::string op = R"(op: "add" attributes { key: "alpha" value { int_value: 2 } })";
  ExpectRoundTrip<v1::LookupRequest>(lookup);
  ExpectRoundTrip<v1::UpdateRequest>(update + R"( request_id: "id")");
  ExpectRoundTrip<v1::ReadRequest>(kExpected + R"(table: "t" slot: "m" missing: MISSING_ERROR)");
  ExpectRoundTrip<v1::WriteRequest>(kExpected + R"(table: "t" slot: "m" request_id: "id")");
  ExpectRoundTrip<v1::DeleteRequest>(kExpected + R"(table: "t" request_id: "id")");
  ExpectRoundTrip<v1::CallOpRequest>(op + R"( device: "cpu")");
  ExpectRoundTrip<v1::RunProgramRequest>("steps { lookup {" + lookup +
                                         R"(} inputs { name: "keys" value: "k" } outputs: "y" })" +
                                         "steps { op {" + op + "} } steps { update {" + update +
                                         "} }" + R"(outputs: "y" device: "cpu" request_id: "id")");
  ExpectRoundTrip<v1::TensorsReply>(R"(
      device: "cpu" repeated: true versions: [1, 2] origins: [3, 4] read_only: true changes: 5
      defaults {} defaults { pooling: "mean" padding_key: 6 missing: "error" })");
}

TEST(Methods, TheTableHasEveryMethodOfTheService) {
  const auto& service = *v1::LookupRequest::descriptor()->file()->FindServiceByName("SparseOps");
  ASSERT_EQ(service.method_count(), kRpcs.size() + 1);  // with Session
  for (size_t i = 0; i < kRpcs.size(); ++i) {
    const auto* method = service.FindMethodByName(std::string(ProtoNameOf(static_cast<Rpc>(i))));
    ASSERT_NE(method, nullptr) << kRpcs[i].path;
    EXPECT_EQ(kRpcs[i].path, "/" + service.full_name() + "/" + method->name());
    EXPECT_EQ(kRpcs[i].streams, method->server_streaming());
  }
}

}  // namespace
}  // namespace sparseops
