rocd_layer(rocd_ops
  SOURCES attention.cpp call.cpp four_bit.cpp gemm.cpp lengths.cpp operand.cpp overlap.cpp
    problem.cpp problem_class.cpp
  USES rocd_support)
