# A manual page for the program and one for each command, made of their --help.
find_program(ROCD_HELP2MAN help2man)
mark_as_advanced(ROCD_HELP2MAN)
if(NOT ROCD_HELP2MAN OR CMAKE_CROSSCOMPILING)
  message(STATUS "Leaving out the manual pages, which need help2man and a program that runs here")
  return()
endif()

set(commands info doctor check explain run tune)
set(programs rocm_dispatch_cli)
if(TARGET rocm_dispatch_fetch)
  list(APPEND commands fetch)
  list(APPEND programs rocm_dispatch_fetch)
endif()
list(TRANSFORM commands PREPEND rocm-dispatch- OUTPUT_VARIABLE pages)
list(PREPEND pages rocm-dispatch)
list(TRANSFORM pages APPEND .1)

add_custom_command(OUTPUT ${pages}
  COMMAND ${CMAKE_COMMAND} -DHELP2MAN=${ROCD_HELP2MAN} -DPROGRAM=$<TARGET_FILE:rocm_dispatch_cli>
    -DVERSION=${PROJECT_VERSION} "-DPAGES=${pages}" -P ${CMAKE_CURRENT_SOURCE_DIR}/WritePages.cmake
  DEPENDS ${programs} WritePages.cmake
  COMMENT "Writing the manual pages" VERBATIM)
add_custom_target(rocd_man_pages ALL DEPENDS ${pages})

list(TRANSFORM pages PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
install(FILES ${pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT rocm_dispatch_tools)
