"""The `warpboard` command."""
