"""The tool-calling loop, its tools, prompts and providers."""
