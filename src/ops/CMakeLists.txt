rocd_layer(rocd_ops
  SOURCES attention.cpp call.cpp four_bit.cpp gemm.cpp lengths.cpp operand.cpp overlap.cpp
    problem.cpp problem_class.cpp
  USES rocd_support)

# Loading two sizes as one vector, just after storing each, stalls. And no size is negative.
target_compile_options(rocd_ops PRIVATE -fno-tree-vectorize -fno-tree-slp-vectorize -fno-math-errno)
