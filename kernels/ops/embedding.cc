// PyTorch's embedding_bag.
#include "kernels/ops/cast.h"
#include "kernels/ops/embedding_call.h"
#include "kernels/ops/registry.h"

namespace sparseops {
namespace {

absl::StatusOr<Tensors> EmbeddingBag(OpCall& call) {
  ASSIGN_OR_RETURN(const int64_t num_bags, CheckBagShapes(call));
  const DType dtype = call.Input("weight").dtype();
  const Shape shape = {num_bags, call.Input("weight").dim(1)};
  RETURN_IF_ERROR(call.ReserveOutput(dtype, shape));
  ASSIGN_OR_RETURN(const CallBags bags, ReadBags(call));

  ASSIGN_OR_RETURN(const Tensor weight, call.OnDevice("weight"));
  ASSIGN_OR_RETURN(const RowList rows,
                   RowList::Indexed(RowsOf(weight), weight.dim(0), {"indices"}, bags.set.keys()));
  ASSIGN_OR_RETURN(Tensor output, call.stream().Allocate(Widen(dtype), shape));
  const PoolJob job = bags.set.Forward(rows, dtype, weight.dim(1), RowsOf(output));
  RETURN_IF_ERROR(PoolRows(call.stream(), {&job, 1}));
  ASSIGN_OR_RETURN(output, Cast(call.stream(), output, dtype));
  return Tensors{output};
}

}  // namespace

std::vector<OpDef> EmbeddingOps() {
  OpDef op = BagSignature();
  op.name = "embedding_bag";
  op.summary = "Pools bags of rows of `weight`, as PyTorch's op does.";
  op.outputs = {"output"};
  op.run = EmbeddingBag;
  op.notes =
      "An empty bag gives zeros. Unlike in PyTorch, `max` gives NaN wherever in the bag "
      "one stands, and offsets must start at 0, never decrease, and cover all indices.";
  return {op};
}

}  // namespace sparseops
