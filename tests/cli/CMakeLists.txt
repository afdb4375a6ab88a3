rocd_python_test(cli_bad_input_test.py)
rocd_python_test(cli_commands_test.py)
rocd_python_test(cli_run_test.py)
rocd_python_test(cli_limits_test.py)
