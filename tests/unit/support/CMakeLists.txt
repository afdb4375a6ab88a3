rocd_gtest(support_tests SOURCES support_test.cpp USES rocd_support)
