# What `cmake --install` puts in place for find_package(chordwalk).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/chordwalk)
set(version_file ${PROJECT_BINARY_DIR}/chordwalkConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)

install(TARGETS chordwalk EXPORT chordwalkTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY cpp/include/chordwalk TYPE INCLUDE)
install(EXPORT chordwalkTargets NAMESPACE chordwalk:: DESTINATION ${package_dir})
install(FILES cmake/chordwalkConfig.cmake ${version_file} DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/chordwalk)
