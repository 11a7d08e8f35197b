"""Finds the line of the user's Python that a node was traced from."""

from __future__ import annotations

import gc
import re
from functools import cached_property

from torch.fx import GraphModule, Node

from baton._torch.emitter import Place

FRAME = re.compile(r'File "(.*)", line (\d+), in .*(?:\n(?!\s*File ")(.*))?')
# PyTorch's files, also as another machine has them, and this package's.
LIBRARY = re.compile(r"(^|-packages/)torch/|/baton/_torch/")
GENERATED = "<eval_with_key>"


class Places:
    def of(self, node: Node) -> Place | None:
        """The innermost call outside PyTorch."""
        for path, line, text in reversed(FRAME.findall(node.meta.get("stack_trace") or "")):
            if path.startswith(GENERATED):
                earlier = self.traced_from(Place(path, int(line), text.strip()))
                if place := earlier and self.of(earlier):
                    return place
            elif not LIBRARY.search(path):
                return Place(path, int(line), text.strip())
        return None

    def traced_from(self, place: Place) -> Node | None:
        """PyTorch traces the body of a `scan` and its like twice, and the second trace names lines
        of the code that it generated from the first. That graph may still be in this process."""
        module = self.generated.get(place.path)
        if module is None or not place.text or place.text not in module.code:
            return None
        index = (module._lineno_map or {}).get(place.line - module._prologue_start)
        nodes = list(module.graph.nodes)
        return nodes[index] if index is not None and index < len(nodes) else None

    @cached_property
    def generated(self) -> dict[str, GraphModule]:
        modules = (each for each in gc.get_objects() if issubclass(type(each), GraphModule))
        return {type(module).forward.__code__.co_filename: module for module in modules}
