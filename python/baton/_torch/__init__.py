"""The PyTorch frontend. See docs/pytorch.md."""
