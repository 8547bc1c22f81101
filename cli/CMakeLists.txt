find_package(CLI11 REQUIRED)

sandlock_layer(cli USES sandlock_supervisor EXCEPT "/main\\.cpp$")
target_link_libraries(sandlock_cli PRIVATE CLI11::CLI11)

add_executable(sandlock main.cpp)
target_link_libraries(sandlock PRIVATE sandlock_cli)
target_compile_definitions(sandlock PRIVATE SANDLOCK_VERSION="${PROJECT_VERSION}")
if(NOT SANDLOCK_SANITIZE)
  # Loading shared libraries would cost half as much again as all of our own start-up.
  target_link_options(sandlock PRIVATE -static-pie)
  # Packed relocations are quicker to apply, but need both the linker and the C library to know them.
  include(CheckCXXSourceRuns)
  set(CMAKE_REQUIRED_LINK_OPTIONS -static-pie -fPIE LINKER:-z,pack-relative-relocs,--fatal-warnings)
  check_cxx_source_runs("int main() {}" SANDLOCK_PACKS_RELOCATIONS)
  if(SANDLOCK_PACKS_RELOCATIONS)
    target_link_options(sandlock PRIVATE LINKER:-z,pack-relative-relocs)
  endif()
  # Parts of c-ares that we never call name these, which would draw in NSS.
  target_link_options(sandlock PRIVATE
    LINKER:--defsym=getservbyname=abort,--defsym=getservbyport_r=abort)
endif()
install(TARGETS sandlock RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT programs)
