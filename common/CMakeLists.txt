add_subdirectory(api)
add_subdirectory(wire)
add_subdirectory(checkpoint)
add_subdirectory(flags)
