# Checks its work, mends a compile error, and stops at the first kernel that is right.
episodes:
  - problem: swiglu
    turns:
      - reasoning: One fused loop will do, and it should build sooner without the headers.
        calls: [{tool: compile_kernel, kernel: "{backend}/swiglu_headerless.py"}]
      - reasoning: The compiler knows neither `torch` nor `siluf`. Headers in, and SiLU by hand.
        calls: [{tool: run_correctness, kernel: "{backend}/swiglu_plain.py"}]
      - text: It passes.
        calls: [{tool: submit_kernel, arguments: {kernel_id: k2}}]
turns:
  - reasoning: The textbook way, checked before it is submitted.
    calls: [{tool: run_correctness, kernel: "{backend}/{problem}_plain.py"}]
  - text: It passes.
    calls: [{tool: submit_kernel, arguments: {kernel_id: k1}}]
