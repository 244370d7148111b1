cmake_minimum_required(VERSION 3.20...3.28 FATAL_ERROR)

project(OncoDL)

# The project has no public address yet. The extension catalogue needs one: give it with -DONCODL_URL=...
set(ONCODL_URL "file://${CMAKE_CURRENT_SOURCE_DIR}" CACHE STRING "Where this repository's files are served")

set(EXTENSION_HOMEPAGE "${ONCODL_URL}/README.md")
set(EXTENSION_CONTRIBUTORS "The OncoDL contributors")
set(EXTENSION_DESCRIPTION "Radiotherapy auto-contouring, review and RTSTRUCT export. Research software, not a medical device.")
set(EXTENSION_ICONURL "${ONCODL_URL}/Resources/Icons/OncoDL.png")
set(EXTENSION_SCREENSHOTURLS "${ONCODL_URL}/docs/images/review.png")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(OncoDL)

# Listed from here, because the macro does not install a path that starts with "..".
file(GLOB_RECURSE library_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} OncoDLLib/*.py)
file(GLOB_RECURSE resource_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} Resources/*)
slicerMacroBuildScriptedModule(
  NAME OncoDLLib
  SCRIPTS ${library_files}
  RESOURCES ${resource_files}
  )

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
