"""The route from torch.export: a graph is made pure, and each of its nodes translated in turn."""
