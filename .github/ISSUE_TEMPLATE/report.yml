name: Report from a machine
description: A GPU that is not used, a wrong result, a crash, or figures for speed
body:
  - type: textarea
    id: what
    attributes:
      label: What happened, and what did you expect?
      description: Give the command or the call, and its output with `ROCM_DISPATCH_LOG=info`.
    validations:
      required: true
  - type: textarea
    id: snapshot
    attributes:
      label: Snapshot
      description: >-
        Run `rocm-dispatch doctor --snapshot machine.json` in the program's environment, and attach
        the file. It lists devices, versions and the paths of libraries, without your home directory.
    validations:
      required: true
  - type: textarea
    id: benchmark
    attributes:
      label: Benchmark
      description: >-
        For speed, run `rocm_dispatch_bench --benchmark_out=figures.json` on an idle machine, and
        attach the file. Read its `context` first, which has the host's name and the paths of libraries.
  - type: textarea
    id: case
    attributes:
      label: The call
      description: >-
        For a wrong result, give the output of `rocm-dispatch check`, and attach a zipped file from
        `rocm_dispatch.save_case` or `rocd_save_case`. It holds the call's tensors.
