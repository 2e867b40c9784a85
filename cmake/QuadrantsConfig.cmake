# Defines Quadrants::runtime, which loads and runs modules, and Quadrants::compiler, which adds the kernel builder.
include("${CMAKE_CURRENT_LIST_DIR}/QuadrantsTargets.cmake")

foreach(component ${Quadrants_FIND_COMPONENTS})
  if(Quadrants_FIND_REQUIRED_${component} AND NOT TARGET Quadrants::${component})
    set(Quadrants_FOUND FALSE)
    set(Quadrants_NOT_FOUND_MESSAGE "the components are runtime and compiler, and there is no ${component}")
  endif()
endforeach()
