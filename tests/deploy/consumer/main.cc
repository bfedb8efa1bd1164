// Usage: consumer ADDRESS. Uses the installed library for an update, and prints a lookup.
#include <iostream>

#include "sparseops/client.h"
#include "sparseops/progress.h"

namespace sparseops::client {

absl::Status TrainAndLookUp(const std::string& address) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(address));
  const TableSpec spec = {.dim = 2, .optimizer = Optimizer{"sgd", {{"lr", 0.5}}}};
  RETURN_IF_ERROR(client.CreateTable("ads", spec).status());

  const Feature features[] = {{"ads", Pooling::kSum}};
  const Batch batch = {.features = features,
                       .keys = Tensor::Of<int64_t>({7, 9, 9}),
                       .lengths = Tensor::Of<int32_t>({2, 1})};
  const float grad[2][2] = {{-2, 0}, {0, -2}};
  RETURN_IF_ERROR(client.Update(batch, Tensor::View(DType::kFloat32, {2, 2}, grad)).status());
  ASSIGN_OR_RETURN(const Outputs outputs, client.Lookup(batch));
  for (const float value : outputs.tensors[0].span<float>()) std::cout << value << '\n';
  return absl::OkStatus();
}

}  // namespace sparseops::client

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const absl::Status status = sparseops::client::TrainAndLookUp(argv[1]);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
