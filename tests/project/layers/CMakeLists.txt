rocd_python_test(layers_test.py)
