# Checks its work, mends a compile error, and stops at the first kernel that is right.
episodes:
  - problem: swiglu
    turns:
      - reasoning: This is elementwise, so one fused loop will do. Does it build?
        calls: [{tool: compile_kernel, kernel: "{backend}/swiglu_undeclared.py"}]
      - reasoning: The compiler knows no `siluf`. I have to write it out.
        calls: [{tool: run_correctness, kernel: "{backend}/swiglu_plain.py"}]
      - text: It passes.
        calls: [{tool: submit_kernel, arguments: {kernel_id: k2}}]
turns:
  - reasoning: The textbook way, checked before it is submitted.
    calls: [{tool: run_correctness, kernel: "{backend}/{problem}_plain.py"}]
  - text: It passes.
    calls: [{tool: submit_kernel, arguments: {kernel_id: k1}}]
