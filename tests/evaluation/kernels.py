"""Small problems and candidates for the tests of the judge. They share one extension."""

import textwrap

from warpboard.problems.select import find_problem

CPP = r"""
#include <torch/extension.h>

torch::Tensor affine(torch::Tensor x, double scale, double shift) {
  auto in = x.contiguous();
  auto out = torch::empty_like(in);
  const float* from = in.data_ptr<float>();
  float* to = out.data_ptr<float>();
  for (int64_t i = 0; i < in.numel(); i++) to[i] = from[i] * scale + shift;
  return out;
}
"""

LOAD = f"load_inline('ops', cpp_sources={CPP!r}, functions=['affine'])"
HEADER = "import torch\nfrom torch import nn\nfrom torch.utils.cpp_extension import load_inline\n"


def module(name, forward, init="pass", arguments="x"):
    init, forward = (textwrap.indent(textwrap.dedent(text), " " * 8) for text in (init, forward))
    return (
        f"class {name}(nn.Module):\n    def __init__(self):\n        super().__init__()\n{init}\n"
        f"    def forward(self, {arguments}):\n{forward}\n"
    )


def candidate(forward, init="pass", top="", arguments="x"):
    top = textwrap.dedent(top)
    return f"{HEADER}ops = {LOAD}\n{top}\n{module('ModelNew', forward, init, arguments)}"


def problem_text(forward, init="pass", inputs="[torch.rand(32, 65)]", arguments="x"):
    return (
        f"import torch\nfrom torch import nn\n{module('Model', forward, init, arguments)}\n"
        f"def get_inputs():\n    return {inputs}\n\ndef get_init_inputs():\n    return []\n"
    )


def problem(folder, *parts, **named):
    path = folder / "1_Problem.py"
    path.write_text(problem_text(*parts, **named))
    return find_problem(str(path), None, default_variant="tiny")
