add_subdirectory(api)
add_subdirectory(wire)
add_subdirectory(sharding)
add_subdirectory(checkpoint)
