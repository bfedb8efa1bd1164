# What `cmake --install` and the wheel hold. The components are programs, library and wheel.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(programs sparseops-server sparseops_cli)
# This lets them find libraries outside the system's folders, such as a conda environment's.
set_target_properties(${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

if(SKBUILD)
  set_target_properties(sparseops_python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${programs} sparseops_python DESTINATION sparseops COMPONENT wheel)
  foreach(name sparseops sparseops-server)
    install(PROGRAMS client/python/command.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME ${name}
      COMPONENT wheel)
  endforeach()
  return()
endif()

install(TARGETS ${programs} COMPONENT programs)
install(FILES LICENSE NOTICE TYPE DOC COMPONENT programs)

# Appends `target`, and each library of ours that it links, to `libraries`.
function(sparseops_collect_libraries target)
  if(target MATCHES "(sparseops_[a-z0-9_]+)" AND NOT CMAKE_MATCH_1 IN_LIST libraries)
    list(APPEND libraries ${CMAKE_MATCH_1})
    get_target_property(linked ${CMAKE_MATCH_1} INTERFACE_LINK_LIBRARIES)
    foreach(library IN LISTS linked)
      sparseops_collect_libraries(${library})
    endforeach()
    set(libraries ${libraries} PARENT_SCOPE)
  endif()
endfunction()

set(libraries "")
sparseops_collect_libraries(sparseops_client)
foreach(library IN LISTS libraries)
  string(REPLACE sparseops_ "" name ${library})
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
endforeach()
target_compile_features(sparseops_client INTERFACE cxx_std_20)
add_library(sparseops::client ALIAS sparseops_client)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/sparseops)
install(TARGETS ${libraries} EXPORT sparseops COMPONENT library
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY
  client/cpp/include/ common/api/include/ kernels/base/include/ kernels/core/include/
  TYPE INCLUDE COMPONENT library)
install(EXPORT sparseops NAMESPACE sparseops:: FILE sparseopsTargets.cmake DESTINATION ${package}
  COMPONENT library)
write_basic_package_version_file(sparseopsConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/sparseopsConfig.cmake ${PROJECT_BINARY_DIR}/sparseopsConfigVersion.cmake
  DESTINATION ${package} COMPONENT library)
