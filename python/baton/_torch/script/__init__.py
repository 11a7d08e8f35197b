"""The route from TorchScript: graphs are read, then evaluated as far as they are known."""
