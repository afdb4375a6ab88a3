rocd_layer(rocd_platform
  SOURCES arch.cpp cpu.cpp fork.cpp gfx_override.cpp hip.cpp kfd.cpp machine.cpp smi.cpp sysfs.cpp
    target_id.cpp thread_pool.cpp visibility.cpp
  USES rocd_support ${CMAKE_DL_LIBS})
