# The Python extension module.
set(QD_MODULE_DIR "${PROJECT_SOURCE_DIR}/python/quadrants" CACHE PATH "Where the Python extension module is written")

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 3 REQUIRED CONFIG)

Python_add_library(_core MODULE WITH_SOABI)
qd_layer(_core python)
target_link_libraries(_core PRIVATE qd_api)
# pip puts these two in a new folder for each build. Through links, the commands stay the same, and ccache serves them.
qd_include_root(_core "SYSTEM;PRIVATE" packages "${pybind11_INCLUDE_DIR}/pybind11" pybind11)
qd_include_root(_core "SYSTEM;PRIVATE" packages "${Python_NumPy_INCLUDE_DIRS}/numpy" numpy)
# Nothing of LLVM may be visible to other copies in the process, such as Numba's.
target_link_options(_core PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/quadrants/python/exports.map")
# See quadrants/python/exit.cpp.
target_link_options(_core PRIVATE LINKER:--wrap=__cxa_atexit LINKER:--wrap=__gxx_personality_v0)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${QD_MODULE_DIR}")
