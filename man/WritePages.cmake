# Writes each of PAGES, such as rocm-dispatch-run.1, from the help of that command of PROGRAM.
foreach(page IN LISTS PAGES)
  cmake_path(GET page STEM name)
  string(REGEX REPLACE "^rocm-dispatch-?" "" command ${name})
  execute_process(COMMAND ${PROGRAM} ${command} --help OUTPUT_VARIABLE help
    COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "[^\n]+" summary "${help}")

  set(others ${PAGES})
  list(REMOVE_ITEM others ${page})
  list(TRANSFORM others REPLACE "(.*)[.]1" ".BR \\1 (1),\n")
  string(JOIN "" others ${others})
  file(WRITE ${name}.h2m "[NAME]\n${name} \\- ${summary}\n[SEE ALSO]\n${others}"
    "and the manual in\n.IR share/doc/rocm\\-dispatch .\n")
  execute_process(COMMAND ${HELP2MAN} --no-info --include=${name}.h2m --output=${page}
    "--help-option=${command} --help" --version-string=${VERSION}
    "--source=rocm_dispatch ${VERSION}" ${PROGRAM} COMMAND_ERROR_IS_FATAL ANY)
endforeach()
