add_subdirectory(standins)
