# It uses only gRPC's headers. Each program chooses between gRPC's shared and static libraries.
sparseops_library(sparseops_wire
  SOURCES
    codec.cc
    convert.cc
    envelope.cc
    region.cc
    slices.cc
  LINK sparseops_core sparseops_proto)

# This is a library of its own because it needs the ops, which the other users of the wire do not.
sparseops_library(sparseops_messages SOURCES messages.cc LINK sparseops_api sparseops_wire)
