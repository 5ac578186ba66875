# Measures a plain kernel, improves on it, and submits the better one.
turns:
  - reasoning: A plain version first, to have a time to beat.
    calls: [{tool: benchmark_kernel, kernel: "{backend}/{problem}_plain.py"}]
  - reasoning: It is correct, but it handles one value at a time. Vectors should help.
    calls: [{tool: benchmark_kernel, kernel: "{backend}/{problem}_vectorised.py"}]
  - text: Submitting the vectorised version.
    calls: [{tool: submit_kernel, arguments: {kernel_id: k2}}]
