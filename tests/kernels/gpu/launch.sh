#!/usr/bin/env bash
# Starts a test of the label `gpu`, under the command line in ROCD_TEST_LAUNCHER if there is one.
eval "exec ${ROCD_TEST_LAUNCHER-} \"\$@\""
