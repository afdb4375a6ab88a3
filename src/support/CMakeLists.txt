rocd_layer(rocd_support
  SOURCES json.cpp log.cpp settings.cpp text.cpp version.cpp writing.cpp
  USES Threads::Threads nlohmann_json::nlohmann_json)

# A host may have another spdlog or fmt loaded, so ours are compiled in rather than linked.
set_source_files_properties(log.cpp text.cpp PROPERTIES COMPILE_DEFINITIONS
  "FMT_HEADER_ONLY;SPDLOG_FMT_EXTERNAL;SPDLOG_DISABLE_DEFAULT_LOGGER;SPDLOG_NO_TLS")
target_include_directories(rocd_support SYSTEM
  PUBLIC ${ROCD_FMT_INCLUDE_DIR} PRIVATE ${ROCD_SPDLOG_INCLUDE_DIR})
