# Submits its first idea unchecked. On softmax that idea is wrong.
episodes:
  - problem: softmax
    turns:
      - text: One pass is enough if the sum is kept as we go.
        calls: [{tool: submit_kernel, kernel: "{backend}/softmax_running_sum.py"}]
turns:
  - text: This looks easy.
    calls: [{tool: submit_kernel, kernel: "{backend}/{problem}_plain.py"}]
